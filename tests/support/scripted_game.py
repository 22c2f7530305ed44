"""A game in the test's own process, written as a function from the exchange's number to that exchange's records."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from sparring.games.interface import GameStep
from sparring_envs import StatsAggregationMethod
from sparring_envs.records import Records
from support.odd_player import make_spec


class Record(NamedTuple):
    agent: int
    obs: float = 0.0
    reward: float = 0.0
    done: bool = False
    group: int = 0
    group_reward: float = 0.0
    name: str = "A?team=0"
    interrupted: bool = False


def episodes(time, agents, length=5, together=False, reward=1.0, group_reward=0.0, **same):
    """The records of agents whose episodes have `length` steps, and are paid as they end."""
    records = []
    for agent in agents:
        if (time + agent * (not together)) % length == 0:
            records.append(Record(agent, reward=reward, group_reward=group_reward, done=True, **same))
        records.append(Record(agent, **same))
    return records


class ScriptedGame:
    """`script` is given this game. Parameters reach it with a reply, and it quits after `exchanges`, as in Unity."""

    def __init__(self, script, exchanges=10**9, width=1):
        self.script, self.exchanges, self.spec = script, exchanges, make_spec([(width,)], 0, (2,))
        self.time = self.parameter_changes = 0
        self.parameters, self.queued, self.actions, self.statistics = {}, {}, {}, {}
        self.quit, self.fresh = False, True

    def plug_in(self, monkeypatch):
        for module in ("training.loop", "tools.playing.setup", "cli.prepare"):
            monkeypatch.setattr(f"sparring.{module}.open_games", lambda *arguments: self)
        return self

    def poll(self):
        self.time += 1
        self.quit = self.time >= self.exchanges
        self.parameters = self.queued if self.fresh else self.parameters
        self.sent = defaultdict(list)
        for record in self.script(self):
            self.sent[record.name].append(record)
        records = {name: self._columns(each) for name, each in self.sent.items()}
        stats = {key: [(value, StatsAggregationMethod.AVERAGE)] for key, value in self.statistics.items()}
        fresh, self.fresh = self.fresh, False
        return [GameStep(0, records, dict.fromkeys(records, self.spec), "4.0.0", stats, fresh)]

    def step(self, game, actions):
        self.parameters = self.queued
        for name, each in actions.items():
            asking = [record.agent for record in self.sent[name] if not record.done]
            self.actions |= dict(zip(asking, each.discrete.ravel().tolist(), strict=True))

    def set_parameters(self, parameters):
        self.queued = {name: each.value for name, each in parameters.items()}
        self.parameter_changes += 1

    def reset(self):
        self.fresh = True

    def states(self):
        return {}

    def close(self):
        pass

    def _columns(self, records):
        agent, obs, reward, done, group, group_reward, _, cut = map(np.array, zip(*records, strict=True))
        obs = np.tile(obs[:, None].astype(np.float32), self.spec.observation_specs[0].shape)
        ids, group = agent.astype(np.int32), group.astype(np.int32)
        free = np.zeros((len(ids), sum(self.spec.action_spec.discrete_branches)), bool)
        return Records([obs], ids, reward.astype("f"), done, cut, free, group, group_reward.astype("f"))


def one_step_game(pay, choices=2):
    """`pay(choice, game)` is the reward of an episode of one step."""

    def script(game):
        endings = [Record(agent, reward=pay(choice, game), done=True) for agent, choice in game.actions.items()]
        return endings + [Record(agent, obs=(agent + game.time) % 3) for agent in range(16)]

    game = ScriptedGame(script)
    game.spec = make_spec([(1,)], 0, (choices,))
    return game
