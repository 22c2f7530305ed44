"""Gymnasium or PettingZoo environments as a run's games. They step in this process."""

import logging
from collections.abc import Mapping, Sequence

from sparring.base.errors import SparringError
from sparring.base.seeds import nth_seed
from sparring.games.interface import GameStep
from sparring.settings.parameters import Sampler
from sparring.settings.run import EnvSettings
from sparring.stats.timers import Timers
from sparring_envs import ActionTuple
from sparring_envs.standard.make import make_scene

logger = logging.getLogger(__name__)


class StandardGames:
    """Runs Gymnasium or PettingZoo environments in this process, as `Games`."""

    def __init__(self, env: EnvSettings, seed: int, indices: Sequence[int], timers: Timers) -> None:
        self._name = str(env.env_path)
        self._timers = timers
        self.quit = False
        self.parameter_changes = 0
        self._scenes = {index: make_scene(self._name, env.env_args or (), nth_seed(seed, index)) for index in indices}
        self._actions: dict[int, Mapping[str, ActionTuple]] = {}
        timers.lap("starting")

    def poll(self) -> list[GameStep]:
        game_steps = []
        for index, scene in self._scenes.items():
            actions = self._actions.pop(index, None)
            try:
                records = scene.reset() if actions is None else scene.step(actions)
            except Exception as error:
                raise SparringError(
                    f"The environment {self._name} failed: {type(error).__name__}: {error}. --debug shows where."
                ) from error
            game_steps.append(GameStep(index, records, scene.specs, "", {}, fresh=actions is None))
        self._timers.lap("waiting")
        return game_steps

    def step(self, game: int, actions: Mapping[str, ActionTuple]) -> None:
        self._actions[game] = actions

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        if parameters:
            logger.warning("environment_parameters reach only Unity games. Give %s --env-args name=value.", self._name)

    def reset(self) -> None:
        self._actions.clear()

    def states(self) -> dict[int, str]:
        return dict.fromkeys(self._scenes, "playing")

    def close(self) -> None:
        for scene in self._scenes.values():
            scene.env.close()
