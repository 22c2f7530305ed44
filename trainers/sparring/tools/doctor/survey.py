"""Plays a game with random actions, and notes what each behavior sends."""

import time

import numpy as np

from sparring.collect.onlooker import Onlooker
from sparring.games.interface import Games, split_name
from sparring.stats.endings import Outcome, outcomes_of
from sparring_envs import ActionTuple, BehaviorSpec
from sparring_envs.records import Records, as_float, random_actions

EXCHANGES = 3000
"""The exchanges after which a survey may end early: three times the longest episodes of Unity's examples."""


class Sensor:
    """Tracks the range of each of a sensor's values, over all agents and steps."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.low = np.full(shape, np.inf, np.float32)
        self.high = np.full(shape, -np.inf, np.float32)
        self.not_finite = np.zeros(shape, bool)

    def add(self, obs: np.ndarray) -> None:
        if obs.dtype != np.uint8 and not (finite := np.isfinite(obs)).all():
            self.not_finite |= ~finite.all(axis=0)
            obs = np.where(finite, obs, np.nan)
        self.low = np.fmin(self.low, as_float(np.fmin.reduce(obs)))
        self.high = np.fmax(self.high, as_float(np.fmax.reduce(obs)))


class Survey:
    """Records what one behavior sends in random play: its observations' ranges, rewards and episode lengths."""

    def __init__(self, name: str, spec: BehaviorSpec) -> None:
        self.name = name
        self.spec = spec
        self.sensors = [Sensor(each.shape) for each in spec.observation_specs]
        self.teams: set[int] = set()
        self.agents = 0
        self.steps = 0
        self.grouped = False
        self.outcomes: list[Outcome] = []
        self.rewards: list[float] = []
        """Each step's reward, with the group's added."""
        self._onlookers: dict[int, Onlooker] = {}

    @property
    def lengths(self) -> list[int]:
        return [each.length for each in self.outcomes]

    @property
    def longest_open(self) -> int:
        """Returns the steps so far of the longest episode that is under way."""
        return int(max(each.agents.totals[:, 0].max() for each in self._onlookers.values()))

    def add(self, game: int, team: int, records: Records, actions: ActionTuple) -> None:
        self.teams.add(team)
        self.grouped |= bool(records.group_id.any())
        for sensor, obs in zip(self.sensors, records.obs, strict=True):
            sensor.add(obs)
        if team not in self._onlookers:
            self._onlookers[team] = Onlooker(self.name, team, self.spec)
        onlooker = self._onlookers[team]
        if (batch := onlooker.follow(game, records, actions, 0)) and batch.episodes:
            self.outcomes += outcomes_of(batch.episodes)
        self.rewards += (records.reward + records.group_reward)[onlooker.follows_action].tolist()
        self.steps = len(self.rewards)
        self.agents = max(self.agents, sum(int(each.agents.playing.sum()) for each in self._onlookers.values()))


def play_at_random(games: Games, seconds: float, seed: int) -> tuple[list[Survey], float]:
    """Plays with random actions, and returns a survey of each behavior and how long it played.

    It plays for `seconds` from the first step, or for `EXCHANGES` if episodes have ended.
    """
    surveys: dict[str, Survey] = {}
    random = np.random.default_rng(seed)
    exchanges = 0
    started = time.perf_counter()
    while not games.quit and (not surveys or time.perf_counter() - started < seconds):
        if exchanges >= EXCHANGES and all(each.outcomes for each in surveys.values()):
            break
        for game_step in games.poll():
            actions = {
                name: random_actions(random, game_step.specs[name].action_spec, records.forbidden[~records.done])
                for name, records in game_step.records.items()
            }
            games.step(game_step.game, actions)
            if not surveys:
                started = time.perf_counter()
            if game_step.records:
                exchanges += 1
            for full_name, records in game_step.records.items():
                name, team = split_name(full_name)
                if name not in surveys:
                    surveys[name] = Survey(name, game_step.specs[full_name])
                surveys[name].add(game_step.game, team, records, actions[full_name])
    return [surveys[name] for name in sorted(surveys)], time.perf_counter() - started
