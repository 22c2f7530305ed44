"""What the env manager needs of a run's games, whatever they are."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from sparring.settings.parameters import Sampler
from sparring_envs import ActionTuple, BehaviorSpec
from sparring_envs.records import Records
from sparring_envs.side_channels.standard import EnvironmentStats
from sparring_envs.wire.decode import Misread


class GameStep(NamedTuple):
    """What one game sent in one exchange. Behaviors go by their full names, such as `Ball?team=0`."""

    game: int
    records: Mapping[str, Records]
    specs: Mapping[str, BehaviorSpec]
    package_version: str
    stats: EnvironmentStats
    fresh: bool
    """It has just been started or reset, so its earlier agents are gone."""
    misread: Mapping[str, Misread] = {}


class GameControls(Protocol):
    """What the training loop may ask of games, whether they are local or on Ray workers."""

    quit: bool
    """A game quit of its own accord, and may not be restarted."""

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None: ...

    def reset(self) -> None: ...

    def states(self) -> dict[int, str]:
        """Returns a word or two on each game, for the live view."""

    def close(self) -> None: ...


class Games(GameControls, Protocol):
    """A run's games on this machine, which are polled for observations and answered with actions."""

    parameter_changes: int
    """How often `set_parameters` has been called."""

    def poll(self) -> list[GameStep]:
        """Waits briefly, and returns what the games have sent. Each that sent is frozen until `step` answers it."""

    def step(self, game: int, actions: Mapping[str, ActionTuple]) -> None:
        """Answers one game with the actions of each of its behaviors."""


def split_name(full_name: str) -> tuple[str, int]:
    """Splits a full name such as `Ball?team=1` into its behavior and team."""
    match = re.fullmatch(r"(.*)\?team=(-?\d{1,10})", full_name, re.DOTALL)
    return (match[1], int(match[2])) if match else (full_name, 0)
