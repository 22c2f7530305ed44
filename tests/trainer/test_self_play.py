import json

import numpy as np
import pytest
import torch

from sparring.base.experience import TrajectoryBatch
from sparring.collect.collector import Rollout
from sparring.settings.behavior import SelfPlaySettings
from sparring.stats.matches import Meeting, Seat
from sparring.training.league import League
from support.marks import slow
from support.runs import RUN, checkpoint, learn, scalars, tiny
from support.simulated_run import episodes


class StandIn:
    """A collector whose policy is one number."""

    def __init__(self):
        self.policy = self
        self.actor = torch.nn.Linear(1, 1)
        self.weights = self.actor.state_dict()
        self.opponents = {}

    def set_opponents(self, opponents):
        self.opponents = {each.team: each.weights["bias"].item() for each in opponents}
        self.numbers = [each.number for each in opponents]


def win(behavior, rival, opponent):
    sides = episodes(1, 1), episodes(-1, 1, played_by=opponent)
    return Meeting(Seat(behavior, 0), Seat(rival, 1), *sides, np.zeros(1), np.zeros(1))


def league_of(teams, **settings):
    league, collectors = League(0), {name: StandIn() for name in teams}
    for name, numbers in teams.items():
        collectors[name].actor.bias.detach().fill_(0)
        for team in numbers:
            league.register(name, team, SelfPlaySettings(**settings), collectors[name])
    return league, *collectors.values()


def test_opponents_are_the_latest_or_a_snapshot_from_the_window():
    league, collector = league_of(
        {"B": [0, 1]}, save_steps=9, window=3, swap_steps=1, play_against_latest_model_ratio=0.25
    )
    for step in range(1, 56):
        collector.actor.bias.detach().fill_(step)
        league.observe("B", Rollout(TrajectoryBatch({}, 1, None)))
    drawn = []
    for _ in range(2000):
        league.observe("B", Rollout(None, opponent_steps=2))
        drawn.append(collector.opponents[1])
    values, counts = np.unique(drawn, return_counts=True)
    assert values.tolist() == [30, 40, 50, 55] and counts / 2000 == pytest.approx([0.25] * 4, abs=0.03)


def test_a_result_is_credited_to_the_opponent_that_played_it():
    league, _, runner = league_of(
        {"Hunter": [0], "Runner": [1]}, play_against_latest_model_ratio=0, save_steps=5, swap_steps=1
    )
    (first,) = runner.numbers
    for _ in range(20):
        league.observe("Runner", Rollout(TrajectoryBatch({}, 6, None), opponent_steps=2))
    league.pools["Runner"].snapshots.insert(0, old := league._sampled_opponents[first])
    assert league.rate(win("Hunter", "Runner", first)) == [1200.5] and old.rating == 1199.5
    assert league.rate(win("Hunter", "Runner", first).reversed()) == [] and league.rating("Runner") == 1200


def test_beating_ones_latest_self_moves_nothing_and_teams_take_turns():
    league, collector = league_of({"B": [0, 1, 2]}, play_against_latest_model_ratio=1, team_change=10)
    league.observe("B", Rollout(TrajectoryBatch({}, 10, None)))
    assert league.rate(win("B", "B", collector.numbers[0])) == [1200] and not league.change_teams(lambda name: False)
    turns = []
    for _ in range(3):
        league.observe("B", Rollout(TrajectoryBatch({}, 11, None)))
        turns.append((league.change_teams(lambda name: False), sorted(collector.opponents)))
    assert turns == [(True, [0, 2]), (True, [0, 1]), (True, [1, 2])]


def test_a_team_that_has_finished_gives_up_its_turn():
    league, *_ = league_of({"Hunter": [0], "Runner": [1]})
    assert [
        league.change_teams(each.__contains__) for each in ({"Runner"}, {"Hunter"}, {"Hunter"}, {"Hunter", "Runner"})
    ] == [
        False,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("trainer", ["ppo", *slow("sac")])
def test_an_asymmetric_league_survives_a_resume(trainer):
    config = tiny(
        trainer, max_steps=700, self_play={"save_steps": 200, "swap_steps": 100, "team_change": 500, "window": 3}
    )
    learn(config, "--env", "practice:Duel")
    before = checkpoint("Hunter").shared["league"]
    status = json.loads((RUN / "run_logs/training_status.json").read_text())
    assert before["teams"] == [1, 0] and [len(pool["snapshots"]) for pool in before["pools"].values()] == [3, 3]
    assert (
        status["Hunter"]["elo"] == before["pools"]["Hunter"]["latest"]["rating"] != 1200
        and scalars("Hunter")["Self-play/ELO"]
    )
    # Both are past max_steps, so this launch ends after one exchange.
    assert "learns now" not in learn(config, "--env", "practice:Duel", "--resume")
    after = checkpoint("Runner").shared["league"]
    for state in (before, after):
        del state["random"], state["pools"]["Hunter"]["since_swap"], state["pools"]["Runner"]["since_swap"]
    assert after == before


def test_a_checkpoint_does_not_grow_with_the_snapshots_and_outlives_their_file():
    sizes = []
    for window in (1, 20):
        config = tiny(
            max_steps=500, self_play={"save_steps": 20, "window": window}, network_settings={"hidden_units": 64}
        )
        learn(config, "--env", "practice:Doubles", "--force")
        sizes.append([(RUN / "Doubles" / name).stat().st_size for name in ("checkpoint.pt", "opponents.npz")])
    assert sizes[1][0] < 1.1 * sizes[0][0] and sizes[1][1] > 2 * sizes[0][1]
    (RUN / "Doubles/opponents.npz").write_bytes(b"cut")
    assert "goes on with new snapshots" in learn(config | {"max_steps": 700}, "--env", "practice:Doubles", "--resume")
