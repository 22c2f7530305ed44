"""What a score is, which model it chooses and when it ends a run, with policies whose skill is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparring.stats.intervals import Estimate
from sparring.training.progress.findings import Findings
from sparring.training.progress.judge import Judge
from sparring.training.progress.play_off import PlayOff, lead
from sparring.training.progress.scores import Scores
from support.marks import slow
from support.offline import Offline, behavior_settings
from support.runs import tiny
from support.scripted_game import Record, ScriptedGame
from support.simulated_run import SimulatedRun, weights_at

STEPS = 400_000
SKILLS = {
    "rising": ([0, 1], [0.1, 0.95]),
    "levelling": ([0, 0.3, 1], [0.1, 0.9, 0.9]),
    "collapsing": ([0, 0.3, 0.6, 0.62, 1], [0.1, 0.9, 0.9, 0.3, 0.3]),
    "fading": ([0, 0.3, 0.5, 1], [0.1, 0.9, 0.9, 0.5]),
}


def wins_by(chance, seed, wins_are_quick=True, jackpot=0):
    """A win pays 1. One episode in 1,000 also pays a jackpot, whatever the skill."""
    random = np.random.default_rng(seed)

    def play(step):
        won, luck, length = random.random() < chance(step), random.random(), random.integers(4, 12)
        return won + jackpot * (luck < 0.001), int(length if won == wins_are_quick else 40)

    return play


@given(st.lists(st.lists(st.integers(1, 9), min_size=30, max_size=30), min_size=1, max_size=4))
def test_episodes_settle_in_the_order_of_their_beginning_as_soon_as_the_slowest_has_ended(lengths):
    """Each episode's reward is the exchange in which it began."""
    ends = [np.cumsum([1, *each]).tolist() for each in lengths]

    def script(game):
        records = []
        for agent, own in enumerate(ends):
            if game.time in own[1:]:
                records.append(Record(agent, reward=own[own.index(game.time) - 1], done=True))
            records.append(Record(agent))
        return records

    run = Offline(None, tiny(), games=ScriptedGame(script))
    settled = []
    for time in range(1, 31):
        (rollout,) = run.manager.step().rollouts.values()
        settled += rollout.settled.reward.tolist() if rollout.settled else []
        oldest_open = min(max(start for start in own if start <= time) for own in ends)
        assert settled == sorted(start for own in ends for start in own if start < oldest_open)


def settled_sides(script, exchanges, trainer="ppo"):
    run = Offline(None, tiny(trainer), games=ScriptedGame(script))
    parts = [each.episodes for _ in range(exchanges) for each in run.manager.step().rollouts.values()]
    return [value for each in parts if each for value in each.side_return[each.is_side].tolist()]


def test_an_episode_that_may_never_end_counts_in_pieces_and_holds_up_the_others_only_for_one(monkeypatch):
    monkeypatch.setattr("sparring.collect.returns.LONGEST_EPISODE", 49)

    def script(game):
        return [Record(0, reward=2), *[Record(1, done=True)] * (game.time % 5 == 1), Record(1)]

    assert settled_sides(script, 50) == [] and settled_sides(script, 101) == ([100] + [0] * 10) * 2


@pytest.mark.parametrize("trainer", ["ppo", "poca", "dac"])
def test_a_group_counts_once_and_with_the_rewards_of_those_that_left(trainer):
    def script(game):
        """Of four, one leaves with -4, and the others get 1 each. The group gets 1 before that, and 2 at the end."""
        leaver = [Record(3, group=1, group_reward=1, reward=-4 * (game.time == 3), done=game.time == 3)]
        paid = {"group_reward": [0, 0, 1, 0, 0, 2][game.time], "reward": game.time == 5, "done": game.time == 5}
        return [Record(agent, group=1, **paid) for agent in range(3)] + leaver * (game.time <= 3)

    assert settled_sides(script, 5, trainer) == [3 + (3 - 4) / 4]


@given(*[st.lists(st.floats(-9, 9), min_size=1, max_size=9)] * 2)
def test_pooling_two_estimates_gives_that_of_all_samples(one, other):
    assert Estimate.of(one).pooled(Estimate.of(other)) == pytest.approx(Estimate.of(one + other), abs=1e-9)


@pytest.mark.parametrize("seeds", slow(10))
def test_the_chosen_model_is_within_a_twentieth_of_the_best_in_95_percent_of_runs(seeds):
    gaps, errors = [], []
    for shares, chances in SKILLS.values():
        for agents, quick, jackpot in [
            (1, True, 50),
            (12, False, 0),
            (32, True, 0),
            (200, False, 50),
            (1000, True, 50),
        ]:
            for _ in range(seeds):

                def chance(step, shares=shares, chances=chances):
                    return np.interp(step / STEPS, shares, chances)

                play = wins_by(chance, len(gaps), quick, jackpot)
                run = SimulatedRun(play, agents, interval=2000).run(STEPS).finish()
                gaps.append((max(chances) - chance(run.best.step)) / (max(chances) - chances[0]))
                assert run.judge.spent < STEPS / 10 or agents == 1000
                if not jackpot and run.best.score.measured:
                    errors.append(run.best.score_value - chance(run.best.step))
    print(np.round(gaps, 2), np.round(errors, 2))
    assert np.mean(np.array(gaps) <= 0.05) >= 0.95
    assert np.median(np.abs(errors)) < 0.05


@pytest.mark.parametrize("plays_off", [True, False])
def test_in_a_game_that_gets_harder_the_newest_model_is_the_best_and_states_what_it_earns_now(plays_off):
    run = SimulatedRun(lambda step: (step / 50_000, 10), toll=lambda step: step / 10_000, plays_off=plays_off)
    best = run.run(50_000).finish().best
    assert best.step == run.step and best.score.measured and best.score.value == pytest.approx(1 - 5, abs=0.03)


def test_a_collapse_in_a_game_that_gets_harder_ships_the_model_from_just_before_it():
    run = SimulatedRun(lambda step: (min(step / 30_000, 1) * (step < 70_000), 10), toll=lambda step: step / 70_000)
    assert 30_000 <= run.run(100_000).finish().best.step < 70_000


def test_steady_learning_costs_no_episodes_and_a_collapse_is_settled_before_the_end():
    run = SimulatedRun(lambda step: (min(step / 20_000, 1) * (step < 50_000), 10)).run(50_000)
    assert not run.judge.spent and run.best.step == run.step and not run.best.score.measured
    assert 19_000 < run.run(70_000).best.step < 50_000 and 0 < run.judge.spent < 2000 and not run.judge.is_in_doubt


def test_a_tuned_run_gives_up_no_episode_before_its_last_step_and_is_in_doubt_until_then():
    run = SimulatedRun(lambda step: (float(step < 50_000), 10), plays_off=False).run(70_000)
    assert not run.judge.spent and run.best.step == run.step and run.judge.is_in_doubt
    assert run.finish().best.step < 50_000 and run.best.score.value == 1 and not run.judge.is_in_doubt


def test_a_collapse_that_training_has_not_shown_yet_is_found_at_the_end():
    run = SimulatedRun(lambda step: (float(step < 49_990), 10)).run(50_000)
    assert not run.judge.is_in_doubt and run.finish().best.step < 49_990


def test_a_last_play_off_that_is_cut_short_settles_nothing():
    run = SimulatedRun(lambda step: (float(step < 50_000), 10), plays_off=False).run(70_000)
    run.play = lambda step: (0.0, 10)
    assert run.finish(exchanges=25).judge.is_in_doubt and run.judge.kept.leader.step < 50_000


def test_after_a_fall_in_two_stages_the_peak_is_kept_for_the_next_launch():
    run = SimulatedRun(lambda step: (np.interp(step, [2e4, 4e4, 5e4, 50_001], [1, 0.6, 0.6, 0]), 10), plays_off=False)
    peak, before_drop = run.run(70_000).judge.earlier
    assert peak.score_value == pytest.approx(1, abs=0.02) and 40_000 < before_drop.step < 50_000


def test_a_collapse_is_not_forgotten_when_the_lesson_ends():
    run = SimulatedRun(lambda step: (float(step < 20_000), 10), plays_off=False)
    for lesson, steps in enumerate((30_000, 40_000)):
        run.run(steps).judge.begin_lessons({"p": lesson}, steps)
    assert run.run(50_000).finish().best.step < 20_000 and [each.score_value for each in run.judge.outdated] == [1, 0]


def test_a_play_off_that_no_episode_joins_is_given_up():
    run = SimulatedRun(lambda step: (float(step < 20_000), 10), stop={"patience": 30_000})
    run._entrants = list
    assert run.run(10**6).stopped.rule == "patience" and run.step < 50_000 and run.judge.is_in_doubt


@pytest.mark.parametrize(("self_play", "wins", "is_shipped"), [(None, 32, True), ({}, 32, False), ({}, 40, True)])
def test_between_rivals_an_earlier_model_must_win_beyond_doubt(self_play, wins, is_shipped):
    """Against 20 wins in 50, 32 are 2.4 standard errors more, and 40 are 4.1."""
    judge = Judge(behavior_settings({"self_play": self_play}))
    judge.play_off = PlayOff(weights_at(2), [weights_at(1)], 1, 100)
    for entrant, won in zip(judge.play_off.entrants, (20, wins), strict=True):
        entrant.returns = [1] * won + [0] * (50 - won)
    judge.end_final(is_cut_short=False)
    assert judge.to_ship(weights_at(2)).step == 2 - is_shipped


def test_a_stated_margin_allows_for_a_rare_penalty_that_only_training_has_met():
    random = np.random.default_rng(0)
    run = SimulatedRun(lambda step: (1 - 100 * (random.random() < 0.01), 5)).run(20_000)
    run.play = lambda step: (1.0, 5)
    score = run.finish().best.score
    assert score.measured and score.value == 1 and score.margin == pytest.approx(20 / score.episodes**0.5, rel=0.4)


def test_a_lead_is_that_of_the_test_of_two_proportions():
    assert lead(Estimate.of([1] * 8), Estimate.of([0] * 8)) == pytest.approx(4, rel=1e-3)
    assert lead(Estimate.of([1] * 30 + [0] * 20), Estimate.of([1] * 20 + [0] * 30)) == pytest.approx(2, rel=1e-3)


def test_an_early_jackpot_makes_no_untrained_policy_the_best():
    pays = iter([1000.0])
    run = SimulatedRun(lambda step: (next(pays, 0) + (step > 5000), 5)).run(20_000)
    assert run.judge.kept.leader.step > 5000 and run.finish().best.score_value == 1 and run.judge.scores.has_learned


@pytest.mark.parametrize("agents", [1, 32, 1000])
@pytest.mark.parametrize(("chance", "jackpot"), [(0.8, 0), (0.5, 200)])
def test_the_reward_rule_never_fires_on_a_policy_that_is_clearly_below_it(agents, chance, jackpot):
    play = wins_by(lambda step: chance, agents, jackpot=jackpot)
    assert not SimulatedRun(play, agents, stop={"reward": 0.88}).run(STEPS).stopped


@pytest.mark.parametrize("agents", [1, 32])
def test_the_reward_rule_fires_soon_after_a_policy_has_passed_it(agents):
    run = SimulatedRun(wins_by(lambda step: step / 30_000, 0), agents, stop={"reward": 0.8}).run(STEPS)
    assert run.stopped.rule == "reward" and 0.7 < run.step / 30_000 < 1


@pytest.mark.parametrize("solved_at", [3000, 13_000, 100_000])
def test_automatic_patience_follows_how_long_progress_took(solved_at):
    play = wins_by(lambda step: 0.9 * step / solved_at, 0)
    run = SimulatedRun(play, trainer_type="dac", stop={"patience": "auto"}).run(10**6)
    assert "it is done" in run.stopped.reason and 2 * solved_at < run.step < max(4 * solved_at, 40_000)


def test_a_plateau_below_the_best_episodes_and_a_run_that_found_nothing_get_longer_and_are_told_apart(monkeypatch):
    monkeypatch.setattr("sparring.settings.algorithms.DACSettings.patience", 60_000)
    block = {"trainer_type": "dac", "stop": {"patience": "auto"}}
    plateau = SimulatedRun(wins_by(lambda step: min(step / 5000, 0.5), 0), **block).run(10**6)
    assert "more may be possible" in plateau.stopped.reason and 60_000 < plateau.step < 100_000
    nothing = SimulatedRun(lambda step: (-1.0, 100), **block).run(10**6)
    assert "found nothing" in nothing.stopped.reason and nothing.step == 600_000


@pytest.mark.parametrize("agents", [12, *slow(1, 32)])
def test_a_balancing_game_stops_soon_although_its_good_episodes_are_long(agents):
    random = np.random.default_rng(0)

    def play(step):
        length = min(10 + random.geometric(10 ** -(1 + 4 * min(step / 13_000, 1))), 1000)
        return float(length), length

    run = SimulatedRun(play, agents, trainer_type="dac", stop={"patience": "auto"}).run(10**6)
    assert "it is done" in run.stopped.reason and run.step <= 60_000


def test_progress_is_kept_across_a_resume():
    before = SimulatedRun(lambda step: (min(step / 5000, 1), 5)).run(20_000).judge.scores
    after = Scores(behavior_settings({}))
    after.load_state_dict(before.state_dict())
    assert after.progress_at == pytest.approx(4500, abs=300)


def test_the_reward_rule_does_not_fire_on_a_lucky_stretch_soon_after_a_rise():
    for seed in range(40):
        play = wins_by(lambda step: 0.1 if step < 18_000 else 0.8, seed)
        assert not SimulatedRun(play, stop={"reward": 0.92}).run(30_000).stopped


@pytest.mark.parametrize("case", ["alone", "all seats", "rivals"])
def test_stop_reward_waits_while_the_return_says_nothing_and_a_warning_says_so(case, caplog):
    block = {"trainer_type": "dac", "stop": {"reward": -0.5}}
    block |= {"self_play": {"all_seats": True}} if case == "all seats" else {}
    run = SimulatedRun(lambda step: (0.0, 5), **block)
    run.judge.problem = "it has a rival" if case == "rivals" else None
    run.run(10_000)
    assert bool(run.stopped) == bool(run.rules.outlook(0)) == (case == "alone")
    Findings("B", behavior_settings(block), run.judge.scores).check(0, run.judge.problem)
    assert ("stop" in caplog.text) == (case != "alone")
