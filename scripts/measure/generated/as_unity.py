"""A generated game as the trainer's `Games`, in the trainer's own process."""

from collections.abc import Mapping

import numpy as np

from scripts.measure.generated.game import Game
from scripts.measure.generated.simulator import Simulator, action_spec
from sparring.games.interface import GameStep
from sparring_envs import ActionTuple, BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType
from sparring_envs.records import Records, join_records

BEHAVIOR = "Generated"
_NAME = f"{BEHAVIOR}?team=0"


def behavior_spec(game: Game) -> BehaviorSpec:
    sensor = ObservationSpec(game.sensor.noise.shape, (DimensionProperty.NONE,), ObservationType.DEFAULT, "Vector")
    return BehaviorSpec([sensor], action_spec(game))


class AsUnity:
    """Sends what Unity would: an episode's last record comes in the same exchange as the next one's first."""

    quit = False

    def __init__(self, game: Game) -> None:
        self._simulator = Simulator(game, game.agents, np.random.default_rng([game.seed, 1]))
        self._ids = np.arange(game.agents, dtype=np.int32)
        self._spec = behavior_spec(game)
        self.parameter_changes = 0
        self.reset()

    def reset(self) -> None:
        self._simulator.restart(self._ids)
        self._records, self._fresh = self._decisions(np.zeros(len(self._ids))), True

    def poll(self) -> list[GameStep]:
        fresh, self._fresh = self._fresh, False
        return [GameStep(0, {_NAME: self._records}, {_NAME: self._spec}, "4.0.0", {}, fresh)]

    def step(self, game: int, actions: Mapping[str, ActionTuple]) -> None:
        reward, _, done, interrupted = self._simulator.step(actions[_NAME])
        self._records = self._decisions(reward)
        if done.any():
            endings = self._records._replace(done=done, interrupted=interrupted).select(done)
            self._simulator.restart(self._ids[done])
            self._records = join_records([endings, self._decisions(np.where(done, 0, reward))])

    def set_parameters(self, parameters: Mapping[str, object]) -> None:
        self.parameter_changes += 1

    def states(self) -> dict[int, str]:
        return {}

    def close(self) -> None:
        pass

    def _decisions(self, reward: np.ndarray) -> Records:
        obs, forbidden = self._simulator.observe(), self._simulator.forbidden()
        done, interrupted, group, group_reward = (np.zeros(len(obs), kind) for kind in (bool, bool, np.int32, "f"))
        return Records([obs], self._ids.copy(), reward.astype("f"), done, interrupted, forbidden, group, group_reward)
