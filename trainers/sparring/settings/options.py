"""Settings as a tree of attributes that can be changed, which ML-Agents' scripts and stats writers expect."""

import os
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import attrs

from sparring.settings.behavior import AutoSettings
from sparring.settings.block import plain_block
from sparring.settings.load import load_settings
from sparring.settings.parameters import Sampler
from sparring.settings.run import CheckpointSettings, RunSettings
from sparring.settings.structure import to_plain


class Options(SimpleNamespace):
    """A section of the settings, as attributes that can be changed."""

    def as_dict(self) -> dict[str, Any]:
        return plain_block(self)


class CheckpointOptions(Options):
    """The `checkpoint_settings` section, with the paths that ML-Agents derives from it."""

    @property
    def write_path(self) -> str:
        return os.path.join(self.results_dir, self.run_id)

    @property
    def run_logs_dir(self) -> str:
        return os.path.join(self.write_path, "run_logs")


class RunOptions(Options):
    """A whole run's settings, in the form of ML-Agents' `RunOptions`."""

    def __init__(self, **sections: Any) -> None:
        """Builds the options from sections. Sections that are not given have their defaults."""
        super().__init__(**_tree(load_settings(None), dict) | sections)

    @staticmethod
    def from_settings(settings: RunSettings) -> "RunOptions":
        return RunOptions(**_tree(settings, dict))

    @staticmethod
    def from_dict(options_dict: Mapping[str, Any]) -> "RunOptions":
        return RunOptions.from_settings(load_settings(options_dict))


def _tree(value: Any, kind: type = Options) -> Any:
    if isinstance(value, Sampler):
        return to_plain(value)
    if isinstance(value, AutoSettings):
        return Options(**_tree(to_plain(value)))
    if attrs.has(type(value)):
        kind = CheckpointOptions if isinstance(value, CheckpointSettings) else kind
        return kind(**{key: _tree(each) for key, each in attrs.asdict(value, recurse=False).items()})
    if isinstance(value, dict):
        return {key: _tree(each) for key, each in value.items()}
    return [_tree(each) for each in value] if isinstance(value, tuple) else value
