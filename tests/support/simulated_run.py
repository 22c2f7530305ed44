"""A policy whose skill is known, played for the judge and the stop rules with no game or network."""

import heapq

import numpy as np

from sparring.base.experience import Episodes
from sparring.collect.collector import Rollout
from sparring.saving.checkpoint import Checkpoint
from sparring.training.progress.judge import Judge
from sparring.training.progress.stopping import StopRules
from support.offline import behavior_settings


def episodes(reward, count=100, **columns):
    """Lone agents' episodes of one step, unless `columns` say otherwise."""
    usual = dict.fromkeys(Episodes._fields, 0) | {"length": 1, "scored": True, "is_piece": False}
    usual |= {"reward": reward, "side_return": np.multiply(reward, 1.0), "cubes": np.power(reward, 3.0)}
    return Episodes(**{key: np.full(count, each) for key, each in (usual | columns).items()})


def weights_at(step):
    return Checkpoint(behavior="B", spec=None, settings={}, package_version="", step=step, learned={})


class SimulatedRun:
    """`play(step)` gives the return and length of an episode of that step's weights, less `toll(step)` at its time.

    `interval` steps bring an update.
    """

    def __init__(self, play, agents=8, interval=200, toll=lambda step: 0, plays_off=True, **block):
        settings = behavior_settings(block)
        self.judge = Judge(settings, plays_off)
        self.judge.begin([None] * 3, {}, 0)
        self.judge.scores.is_from_scratch, self.judge.agents = True, agents
        self.rules = StopRules(settings, self.judge)
        self.play, self.toll, self.agents, self.step, self.stopped = play, toll, agents, 0, None
        self.interval = max(interval // agents, 1)
        """In exchanges."""
        self._time, self._random = 0, np.random.default_rng(0)
        self._reset()

    @property
    def best(self):
        return self.judge.to_ship(weights_at(self.step))

    def run(self, steps):
        while self.step < steps and not self.stopped:
            self.judge.offer(lambda: weights_at(self.step), self.step, self._time // self.interval)
            rollout = self._play(self.interval)
            self.step += rollout.decisions
            self.judge.observe(rollout, None, self.step)
            self.stopped = self.rules.reason(self.step, 0, last_lesson=True)
        return self

    def finish(self, exchanges=10**9):
        self.judge.begin_final(weights_at(self.step))
        self._reset()
        end = self._time + exchanges
        while self.judge.play_off and self._time < end:
            self.judge.observe_final(self._play(1))
        self.judge.end_final()
        return self

    def _reset(self):
        self._open, self._held = [], []
        for _ in range(self.agents):
            self._begin(self._time)

    def _play(self, exchanges):
        on_trial = exchanges * sum(bool(each[-1]) for each in self._open)
        self._time += exchanges
        while self._open[0][0] <= self._time:
            end, began, lot, total, number = heapq.heappop(self._open)
            self._held.append((began, lot, end, total, number))
            self._begin(end)
        oldest_open = min(each[1] for each in self._open)
        self._held.sort()
        settled = [each for each in self._held if each[0] < oldest_open]
        del self._held[: len(settled)]
        counts = {"trial_steps": on_trial, "decisions": exchanges * self.agents - on_trial}
        return Rollout(None, settled=self._columns(settled) if settled else None, **counts)

    def _entrants(self):
        return self.judge.play_off.entrants if self.judge.play_off else []

    def _begin(self, time):
        entrants, lot = self._entrants(), self._random.random()
        place = int(lot / entrants[0].frozen.share) if entrants else 0
        step, number = (
            (entrants[place].model.step, entrants[place].frozen.number) if entrants[place:] else (self.step, 0)
        )
        total, length = self.play(step)
        heapq.heappush(self._open, (time + length, time, self._random.random(), total - self.toll(self.step), number))

    def _columns(self, rows):
        began, _, end, total, number = map(np.array, zip(*rows, strict=True))
        versions = {"first_version": began // self.interval, "last_version": end // self.interval}
        return episodes(total, len(rows), length=end - began, played_by=number, **versions)
