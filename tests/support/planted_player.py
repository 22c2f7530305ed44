"""A practice game with a flaw planted in it, or a tiny camera game. Its one argument is a plan in JSON."""

import json
import sys
from pathlib import Path

import numpy as np

from sparring_envs import ActionSpec, ActionTuple, BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType
from sparring_envs.practice.game import SoloScene, Task, vector
from sparring_envs.practice.player import PracticePlayer
from sparring_envs.practice.sensor_games import Grid
from sparring_envs.practice.vector_games import Balance


def glimpse(side, raw):
    """Name the corner that is lit, for a reward of 1. Random play earns 0.25."""
    sensor = ObservationSpec((3, side, side), tuple(map(DimensionProperty, (1, 2, 2))), ObservationType.DEFAULT, "Eye")

    class Glimpse(Task):
        spec, time_limit, default_agents = BehaviorSpec([sensor], ActionSpec(0, (4,))), 1, 16

        def restart(self, rows):
            self.corner = self.random.integers(4, size=self.agents)

        def observe(self):
            images = np.zeros((self.agents, 3, side, side), np.uint8)
            for image, (row, column) in zip(images, np.column_stack(np.divmod(self.corner, 2)) * (side // 2)):  # noqa: B905
                image[(row + 2 * column) // (side // 2) % 3, row : row + side // 2, column : column + side // 2] = 255
            return [images / np.float32(255) if raw else images]

        def act(self, actions):
            return 1.0 * (actions.discrete[:, 0] == self.corner), np.ones(self.agents, bool)

        def expert(self):
            return ActionTuple(discrete=self.corner[:, None])

    return Glimpse


class Signpost(Task):
    """Only value 1 of `Sign` says which of two choices pays. Its value 2 is constant, and all the rest is noise."""

    spec = BehaviorSpec([vector(3, "Noise"), vector(4, "Sign")], ActionSpec(0, (3,)))
    time_limit, default_agents = 4, 16

    def restart(self, rows):
        pass

    def observe(self):
        self.seen = self.random.normal(size=(self.agents, 7)).astype(np.float32)
        self.seen[:, 5] = 1
        return [self.seen[:, :3].copy(), self.seen[:, 3:].copy()]

    def act(self, actions):
        return 1.0 * (actions.discrete[:, 0] == (self.seen[:, 4] > 0)), np.zeros(self.agents, bool)

    def expert(self):
        return ActionTuple(discrete=self.seen[:, 4:5] > 0)


def planted(flaw, after=0):
    if flaw == "signpost":
        return Signpost

    class Flawed(Grid if flaw == "black" else Balance):
        time_limit, steps = 10**9 if flaw == "endless" else 15 if flaw == "black" else 100, 0

        def observe(self):
            (obs,) = super().observe()
            if flaw == "blind":
                return [np.delete(obs, [3, 6], axis=1)]
            if flaw in ("constant", "black"):
                obs[:] = flaw == "constant"
            if flaw == "huge":
                obs[:, 2] *= 5000
            if flaw == "nan" and self.steps % 600 == 0:
                obs[0, 5] = np.nan
            return [obs]

        def act(self, actions):
            reward, ended = super().act(actions)
            self.steps += self.agents
            if flaw == "collapse" and self.steps > after:
                # Rolling the ball off now pays best, and far less than keeping it did.
                reward = np.minimum(self.position[:, 0] - 2.5, 0)
            changed = {
                "no_reward": 0 * reward,
                "dwarfing": np.where(ended, -500, reward),
                "nan_reward": np.where(ended, np.nan, reward),
            }
            return changed.get(flaw, reward), ended & (flaw != "endless")

        def restart(self, rows):
            super().restart(rows)
            if flaw == "endless":
                self.gravity[rows] = 0

    if flaw == "blind":
        Flawed.spec = Balance.spec._replace(observation_specs=[vector(6)])
    Flawed.__name__ = Flawed.__base__.__name__
    return Flawed


if __name__ == "__main__":
    plan = json.loads(Path(sys.argv[-1]).read_text())
    player = PracticePlayer(int(sys.argv[sys.argv.index("--mlagents-port") + 1]))
    if world := player.connect():
        task = glimpse(plan["side"], plan.get("raw")) if "side" in plan else planted(plan["planted"], plan.get("after"))
        for _ in player.play(SoloScene(task, world), world):
            pass
