"""Episodes of a policy whose skill is known, fed to the model selection and the stop rules with no game or network."""

import heapq

import numpy as np

from sparring.base.experience import Episodes
from sparring.collect.collector import Rollout
from sparring.saving.checkpoint import Checkpoint
from sparring.training.model_selection import ModelSelection
from sparring.training.progress.stopping import StopRules
from support.offline import behavior_settings


def episodes(reward, count=100, **columns):
    """Episodes of one step, unless `columns` say otherwise."""
    usual = dict.fromkeys(Episodes._fields, 0) | {"length": 1, "group_ended": True, "result": np.nan, "scored": True}
    return Episodes(**{key: np.full(count, each) for key, each in (usual | {"reward": reward} | columns).items()})


def weights_at(step):
    return Checkpoint(behavior="B", spec=None, settings={}, package_version="", step=step, learned={})


class SimulatedRun:
    """`play(step)` gives the return and length of an episode that begins then. `interval` steps bring an update."""

    def __init__(self, play, agents=8, interval=200, **block):
        settings = behavior_settings(block)
        self.selection = ModelSelection(settings)
        self.selection.begin(None, {}, 0)
        self.selection.scores.is_from_scratch = True
        self.rules = StopRules(settings, self.selection)
        self.play, self.agents, self.step, self.stopped = play, agents, 0, None
        self.interval = max(interval // agents, 1)
        """In exchanges."""
        self.open, self.held = [], []
        for _ in range(agents):
            self._begin(0)

    @property
    def best(self):
        return self.selection.to_ship(weights_at(self.step))

    def run(self, steps):
        while self.step < steps and not self.stopped:
            now = self.step // self.agents + self.interval
            self.selection.offer(lambda: weights_at(self.step), self.step, now // self.interval - 1)
            ended = []
            while self.open[0][0] <= now:
                end, began, total = heapq.heappop(self.open)
                ended.append((began, end, total))
                self._begin(end)
            oldest_open = min(began for _, began, _ in self.open)
            self.held = sorted(self.held + ended, key=lambda each: each[0])
            settled = [each for each in self.held if each[0] < oldest_open]
            del self.held[: len(settled)]
            self.step = now * self.agents
            rollout = Rollout(ended and Batch(self._columns(ended)), settled=settled and self._columns(settled))
            self.selection.observe(rollout, None, self.step)
            self.stopped = self.rules.reason(self.step, 0, last_lesson=True)
        return self

    def _begin(self, time):
        total, length = self.play(time * self.agents)
        heapq.heappush(self.open, (time + length, time, total))

    def _columns(self, rows):
        began, end, total = map(np.array, zip(*rows, strict=True))
        versions = {"first_version": began // self.interval, "last_version": end // self.interval}
        return episodes(total, len(rows), length=end - began, **versions)


class Batch:
    def __init__(self, ended):
        self.episodes = ended
