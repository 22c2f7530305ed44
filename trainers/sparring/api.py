"""Training from Python."""

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparring.base.errors import SparringError
from sparring.base.terminal import set_debug, showing_logs
from sparring.settings.trust import settings_to_train
from sparring.training.results import Callback, Results
from sparring.training.start import start

if TYPE_CHECKING:
    from sparring.stats.writers import StatsWriter


def train(
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    callbacks: Iterable[Callback] | Callback = (),
    stats_writers: Iterable["StatsWriter"] = (),
    quiet: bool = False,
    **flags: Any,
) -> Results:
    """Trains as `learn` does, and returns when the run has ended and is saved.

    `config` is a YAML file's path, or the same as a dict. `flags` are those of `learn` with underscores, such as
    `run_id="first"`, `env="Builds/Game"` or `set={"max_steps": 5000}`. Each callback gets a `Progress` at every
    summary, and ends the run by returning False. With `quiet`, log lines go only to Python's `logging`.
    """
    callbacks = _listed(callbacks)
    if not all(map(callable, callbacks)):
        raise SparringError("Each of `callbacks` must be a function of one argument, the run's Progress.")
    if not isinstance(config, str | os.PathLike | Mapping | None):
        raise SparringError(f"The configuration is a {type(config).__name__}. Give a YAML file's path, or a dict.")
    with nullcontext() if quiet else showing_logs():
        source = Path(config).expanduser() if isinstance(config, str | os.PathLike) else config
        settings = settings_to_train(source, flags)
        if not quiet:
            set_debug(settings.debug)
        return start(settings, callbacks, _listed(stats_writers))


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) else [given]
