"""Agents, groupmates, teams and behaviors that stop reporting, come back, or never end an episode."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from sparring.base.experience import PendingTrajectories, join_tables
from sparring.collect import collector
from sparring.collect.collector import Frozen
from sparring.collect.env_manager import EnvManager
from sparring.networks.manner import PLAIN
from sparring.stats.timers import Timers
from sparring.tools.playing import evaluator
from sparring.training.trainer import Trainer
from support.marks import slow
from support.offline import Offline
from support.runs import RUN, checkpoint, evaluate, learn, scalars, tiny
from support.scripted_game import Record, ScriptedGame, episodes

QUICK = {"learning_rate": 0.01, "learning_rate_schedule": "constant"}
SELF_PLAY = {"save_steps": 100, "team_change": 300, "swap_steps": 100}


def collected(script, exchanges, width=1, **block):
    """Returns the collector and every rollout, with no learning."""
    run = Offline(SimpleNamespace(reset=dict), tiny(**block))
    manager = EnvManager(ScriptedGame(script, width=width), run.collector_for, Timers())
    rollouts = [each for _ in range(exchanges) for each in manager.step().rollouts.values()]
    return run.trainer.collector, rollouts


def test_a_group_ends_without_a_member_that_fell_silent(monkeypatch):
    def script(game):
        ghost = [Record(9, group=1)] * (game.time <= 3)
        return episodes(game.time, (0, 1), together=True, reward=0, group_reward=1, group=1) + ghost

    ScriptedGame(script).plug_in(monkeypatch)
    text = learn(tiny("poca", max_steps=1500, summary_freq=500, hyperparameters=QUICK))
    curves = scalars("A")
    assert text.count("agent 9 stopped reporting") == 1 and curves["Environment/Group Cumulative Reward"][1500] == 1
    assert curves["Policy/Extrinsic Value Estimate"][1500] == pytest.approx(1, abs=0.1)


def test_an_agent_that_waits_long_for_its_turn_loses_nothing():
    def script(game):
        slow = {1: [Record(9, 1)], 2: [Record(9, 2, 1)], 2500: [Record(9, 3, 2)], 2501: [Record(9, 4, 4, True)]}
        return episodes(game.time, [0]) + slow.get(game.time, [])

    _, rollouts = collected(script, 2510)
    table = join_tables([each.batch.table for each in rollouts if each.batch])
    steps = (table["obs_0"][:, 0] > 0) & (table["remaining"] > 0)
    assert table["reward"][steps].tolist() == [1, 2, 4] and table["done"][steps].tolist() == [False, False, True]
    assert [float(each.episodes.reward.max()) for each in rollouts if each.episodes].count(7) == 1


@pytest.mark.slow
def test_the_turn_passes_over_a_team_that_has_gone_and_comes_back_to_it(monkeypatch):
    def script(game):
        second = 1 if game.time < 40 or game.time > 700 else 2
        others = episodes(game.time, [10 * second], together=True, reward=-1, name=f"A?team={second}")
        return episodes(game.time, [0], together=True) + others

    ScriptedGame(script, exchanges=4000).plug_in(monkeypatch)
    text = learn(tiny(max_steps=2000, summary_freq=5000, self_play=SELF_PLAY | {"team_change": 100}))
    _, after = text.split("Team 1 has stopped reporting")
    assert "reached max_steps" in text and "Team 1 learns now" in after


def test_a_run_ends_without_a_behavior_that_has_gone_and_keeps_its_own_checkpoints(monkeypatch):
    def script(game):
        return episodes(game.time, range(4)) + [Record(99, name="Intro?team=0")] * (game.time < 20)

    ScriptedGame(script).plug_in(monkeypatch)
    text = learn(tiny(checkpoint_interval=100, keep_checkpoints=3, summary_freq=2000), "--timeout-wait", 1)
    assert text.count("Only ['Intro'] still have steps") == 1 and "because ['Intro'] stopped reporting" in text
    assert 300 < checkpoint("A").step < 320 and len(list(RUN.glob("A/A-[0-9]*.pt"))) == 3


def test_evaluation_does_not_wait_for_an_agent_or_a_behavior_that_has_gone(monkeypatch):
    def script(game):
        return episodes(game.time, range(4)) + [Record(9), Record(99, name="B?team=0")] * (game.time < 5)

    ScriptedGame(script, exchanges=20).plug_in(monkeypatch)
    learn(tiny())
    monkeypatch.setattr(evaluator, "EVALUATION_SILENCE", 150)
    ScriptedGame(script, exchanges=2000).plug_in(monkeypatch)
    assert {name: (each["episodes"], each["mean"]) for name, each in evaluate("ppo").items()} == {"A": (100, 1)}


def test_a_lesson_by_a_statistic_needs_no_episode(monkeypatch):
    game = ScriptedGame(lambda game: [Record(0)]).plug_in(monkeypatch)
    game.statistics, seen = {"Delivered": 1.0}, []
    game.script = lambda game: seen.append(game.parameters["p"]) or [Record(0)]
    criteria = {"behavior": "A", "measure": "statistic", "statistic": "Delivered", "threshold": 0.5}
    lessons = [{"name": "One", "value": 0, "completion_criteria": criteria}, {"name": "Two", "value": 1}]
    learn({"behaviors": {"A": tiny(max_steps=30)}, "environment_parameters": {"p": {"curriculum": lessons}}})
    assert seen.index(1) == 11


def test_in_endless_episodes_a_dropped_agent_recovers_and_opponents_change(monkeypatch):
    _, rollouts = collected(lambda game: [Record(0, np.nan if game.time == 10 else 0)], 400)
    assert sum(each.decisions for each in rollouts) == 400 - 200
    monkeypatch.setattr(collector, "LONGEST_EPISODE", 50)
    playing, _ = collected(lambda game: [Record(0)], 1)
    agents = playing._agents
    for age, expected in ((10, 1), (60, 2)):
        agents.frozen[:], agents.totals[:, 0], playing._frozen[1] = 1, age, playing.policy
        playing.set_opponents([Frozen(2, playing.policy.weights, 0, 1, 0, PLAIN, {})])
        assert agents.frozen.tolist() == [expected]


@pytest.mark.parametrize("size", [5, 50])
def test_a_step_is_stored_once_however_large_its_group(size):
    def script(game):
        return [
            each._replace(obs=1000 * game.time + each.agent) for each in episodes(game.time, range(size), 20, group=1)
        ]

    _, rollouts = collected(script, 60, trainer="poca", time_horizon=64)
    tables, gathered = [each.batch.table for each in rollouts if each.batch], PendingTrajectories(1)
    for table in tables:
        gathered.add(table)
        assert sum(len(each["done"]) for each in gathered.tables) < 5 * 60 * size
    whole, merged = join_tables(tables), gathered.join()
    assert len(merged["done"]) < 1.1 * 60 * size

    def groups(table):
        own = np.flatnonzero(table["position"] >= 0)
        return table["obs_0"][own[:, None] + table["mates"][own], 0]

    np.testing.assert_array_equal(groups(merged), groups(whole))


def test_a_behaviors_interval_exports_only_that_behavior(monkeypatch):
    def script(game):
        return [
            each for b in range(4) for each in episodes(game.time, range(9 * b, 9 * b + 2 + b), name=f"B{b}?team=0")
        ]

    ScriptedGame(script).plug_in(monkeypatch)
    text = learn(tiny(max_steps=150, checkpoint_interval=100))
    assert [text.count(f"Exported {RUN / f'B{b}.onnx'}") for b in range(4)] == [2] * 4


def test_raising_max_steps_trains_that_much_more(monkeypatch):
    def script(game):
        return episodes(game.time, range(4)) + episodes(game.time, range(4, 8), name="B?team=0")

    for steps, flags in ((200, []), (600, ["--resume"])):
        ScriptedGame(script).plug_in(monkeypatch)
        learn({"behaviors": {"A": tiny(max_steps=steps), "B": tiny(max_steps=900)}}, *flags)
        assert steps < checkpoint("A").step <= steps + 5
        assert checkpoint("A").progress["learner"]["version"] == steps // 65


class Crowd:
    """Agents, groups, teams and behaviors appear, vanish without a word, and return, at random."""

    def __init__(self, seed, grouped):
        self.random, self.grouped = np.random.default_rng(seed), grouped
        self.agents, self.away_until, self.next_id = {}, Counter(), 0
        self.playing, self.steps = set(), Counter()

    def __call__(self, game):
        random, records = self.random, []
        if len(self.agents) < 6 or random.random() < 0.1:
            self.agents[self.next_id] = "AB"[random.integers(2)], random.integers(2), 1 + random.integers(2)
            self.next_id += 1
        for agent, (behavior, team, group) in list(self.agents.items()):
            for part in (agent, behavior, f"team {team}", f"group {group}"):
                if random.random() < 0.0005:
                    self.away_until[part] = game.time + random.integers(1, 150)
                if self.away_until[part] > game.time:
                    break
            else:
                fate = random.random()
                record = Record(
                    agent, random.random(), 1, fate < 0.1, group * self.grouped, name=f"{behavior}?team={team}"
                )
                if fate > 0.98 or (record.done and agent not in self.playing):
                    del self.agents[agent]
                    continue
                self.steps[behavior] += agent in self.playing
                (self.playing.discard if record.done else self.playing.add)(agent)
                records.append(record)
        return records


def play_crowd(trainer, seed, exchanges, monkeypatch):
    """Checks that every step is counted once. Returns the crowd, and the collectors' slots after each exchange."""
    monkeypatch.setattr(collector, "AGENT_SILENCE", 50)
    monkeypatch.setattr("sparring.collect.agents.MOST_SILENT_AGENTS", 10)
    monkeypatch.setattr("sparring.training.progress.judge._IN_TRAINING", 0)  # A play-off's steps are not trained.
    crowd, trainers, slots, begin = Crowd(seed, trainer == "poca"), [], [], Trainer.begin
    monkeypatch.setattr(Trainer, "begin", lambda self, lessons: trainers.append(self) or begin(self, lessons))

    def script(game):
        slots.append(sum(len(each.collector._agents.key) for each in trainers))
        return crowd(game)

    ScriptedGame(script, exchanges=exchanges).plug_in(monkeypatch)
    numbers = {"steps_per_update": 200} if trainer in ("sac", "dac") else {"batch_size": 256, "buffer_size": 1024}
    learn(tiny(trainer, max_steps=10**6, summary_freq=10**6, hyperparameters=numbers))
    for each in trainers:
        # Only the step of an agent that was forgotten, and then returned, has no observation to begin with.
        uncounted = crowd.steps[each.name] - each.step - (each.collector._agents.length - 1).clip(0).sum()
        assert 0 <= uncounted <= exchanges / 750
    return crowd, slots


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["dac", "ppo", "sac", "poca"])
@pytest.mark.parametrize("seed", range(6))
def test_in_a_random_crowd_every_step_is_counted_once(trainer, seed, monkeypatch):
    crowd, slots = play_crowd(trainer, seed, 1500, monkeypatch)
    assert slots[-1] < crowd.next_id * 2 / 3


@pytest.mark.slow
@pytest.mark.parametrize(("trainer", "seed"), [("ppo", 2), ("sac", 3), ("poca", 4), ("dac", 5)])
def test_in_a_random_crowd_memory_stays_level(trainer, seed, monkeypatch):
    """Silent agents are remembered for a while, so the slots level off only after some thousand exchanges."""
    crowd, slots = play_crowd(trainer, seed, 12_000, monkeypatch)
    print(slots[::2000], slots[-1], crowd.next_id)
    assert slots[-1] <= 1.25 * slots[6000] and slots[-1] < crowd.next_id / 5


@pytest.mark.parametrize("trainer", ["ppo", *slow("dac", "sac", "poca")])
@pytest.mark.parametrize("seed", [0, *slow(*range(1, 6))])
def test_in_a_random_crowd_that_thins_out_self_play_still_ends(trainer, seed, monkeypatch):
    crowd = Crowd(seed, trainer == "poca")

    def script(game):
        for part in (f"team {seed % 2}", "AB"[seed // 2 % 2]) * (game.time >= 60):  # Or it might return by chance.
            crowd.away_until[part] = 10**9
        crowd.agents = {
            k: v for k, v in crowd.agents.items() if max(crowd.away_until[x] for x in (v[0], f"team {v[1]}")) < 10**8
        }
        return crowd(game)

    ScriptedGame(script).plug_in(monkeypatch)
    text = learn(tiny(trainer, max_steps=700, summary_freq=10**6, self_play=SELF_PLAY), "--timeout-wait", 1)
    assert "stopped reporting. --resume" in text and checkpoint("BA"[seed // 2 % 2]).step > 700
