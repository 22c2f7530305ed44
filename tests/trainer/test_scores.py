"""What a score is, which model it chooses and when it ends a run, with policies whose skill is known."""

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparring.collect.collector import Rollout
from sparring.saving.checkpoint import Score
from sparring.stats.intervals import Estimate
from sparring.training.progress.findings import Findings
from sparring.training.model_selection import ModelSelection
from sparring.training.progress.rivals import Rivalry, ScoreCheck
from sparring.training.progress.scores import Scores
from support.marks import slow
from support.offline import Offline, behavior_settings
from support.runs import tiny
from support.scripted_game import Record, ScriptedGame
from support.simulated_run import Batch, SimulatedRun, episodes, weights_at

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


def test_an_episode_that_may_never_end_holds_up_the_others_only_for_a_while(monkeypatch):
    monkeypatch.setattr("sparring.collect.begin_order.LONGEST_WAIT", 50)
    game = ScriptedGame(lambda game: [Record(0), *[Record(1, done=True)] * (game.time % 5 == 1), Record(1)])
    run = Offline(None, tiny(), games=game)
    counts = [
        len(each.settled.reward) if each.settled else 0 for _ in range(61) for each in run.manager.step()[0].values()
    ]
    assert (sum(counts[:50]), sum(counts)) == (0, 12)


@given(*[st.lists(st.floats(-9, 9), min_size=1, max_size=9)] * 2)
def test_pooling_two_estimates_gives_that_of_all_samples(one, other):
    assert Estimate.of(one).pooled(Estimate.of(other)) == pytest.approx(Estimate.of(one + other), abs=1e-9)


@pytest.mark.parametrize("seeds", [1, *slow(10)])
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
                best = SimulatedRun(play, agents, interval=2000).run(STEPS).best
                gaps.append((max(chances) - chance(best.step)) / (max(chances) - chances[0]))
                if not jackpot:
                    errors.append(best.score_value - chance(best.step))
    print(np.round(gaps, 2), np.round(errors, 2))
    assert np.mean(np.array(gaps) <= 0.05) >= 0.95
    assert np.median(np.abs(errors)) < 0.03


def test_an_early_jackpot_makes_no_untrained_policy_the_best():
    pays = iter([1000.0])
    run = SimulatedRun(lambda step: (next(pays, 0) + (step > 5000), 5)).run(20_000)
    assert run.best.step > 5000 and run.best.score_value == 1 and run.selection.scores.has_learned


def test_a_lucky_window_is_checked_by_the_next():
    """Alone, the 30 wins in 40 would outrank the later 600 in 1,000."""
    selection = ModelSelection(behavior_settings({}))
    selection.begin(None, {}, 0)
    for version, (wins, count) in enumerate([(20, 40), (35, 40), (25, 40), (680, 1000), (0, 1000), (0, 1)]):
        selection.offer(lambda version=version: weights_at(10**version), 10**version, version)
        won = episodes(np.arange(count) < wins, count, first_version=version, last_version=version)
        won = won._replace(reward=won.reward * 1.0)
        selection.observe(Rollout(Batch(won), settled=won), None, 10**version)
    assert selection.to_ship(weights_at(10**6)).score.value == 0.68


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
    monkeypatch.setattr("sparring.settings.behavior.DACSettings.patience", 60_000)
    block = {"trainer_type": "dac", "stop": {"patience": "auto"}}
    plateau = SimulatedRun(wins_by(lambda step: min(step / 5000, 0.5), 0), **block).run(10**6)
    assert "more may be possible" in plateau.stopped.reason and 60_000 < plateau.step < 100_000
    nothing = SimulatedRun(lambda step: (-1.0, 100), **block).run(10**6)
    assert "found nothing" in nothing.stopped.reason and 600_000 < nothing.step < 700_000


@pytest.mark.parametrize(("pay", "goes_on"), [(1.0, True), (0.5, False)])
def test_progress_is_kept_across_a_resume_unless_the_game_pays_less(pay, goes_on):
    before = SimulatedRun(lambda step: (min(step / 5000, 1), 5)).run(20_000).selection.scores
    after = Scores(behavior_settings({}))
    after.load_state_dict(before.state_dict())
    (window,) = after.observe_settled(episodes(pay, 1001, first_version=np.arange(1001) // 1000), None)
    assert window.is_changed_game != goes_on and after.played == before.played * goes_on + 1000
    assert (after.progress_at == before.progress_at) == goes_on


def test_a_group_is_scored_by_those_who_saw_its_end_whatever_the_trainer():
    for trainer in ("ppo", "poca"):
        scores = Scores(behavior_settings({"trainer_type": trainer}))
        scores.observe_ended(episodes(0.5, 4, group_reward=[0, 0, 2, 2], group_ended=[False, False, True, True]))
        assert scores.mean_return == 2.5


@pytest.mark.parametrize(("shared", "own", "rivals"), [(-1, 0, True), (-1, 0.3, True), (0, 1, False), (1, 0.3, False)])
def test_teams_are_rivals_if_one_gains_what_the_other_loses(shared, own, rivals):
    rivalry, random = Rivalry(), np.random.default_rng(0)
    for first, second in random.normal(size=(500, 2)):
        rivalry.observe(np.array([0, 1]), 5 + np.array([first, shared * first + own * second]))
    assert rivalry.is_found == rivals


@pytest.mark.parametrize(
    ("results", "cause"),
    [([np.nan], "Max Step"), ([0, np.nan], "been positive"), ([1], "been negative"), ([0.5], "been 0"), ([0, 1], None)],
)
def test_elo_means_nothing_until_a_match_is_won_and_one_is_lost(results, cause):
    check = ScoreCheck(self_play=True)
    check.observe(episodes(0, len(results), result=results))
    assert cause in check.problem if cause else not check.problem


def test_the_reward_rule_does_not_fire_on_a_lucky_stretch_soon_after_a_rise():
    for seed in range(40):
        play = wins_by(lambda step: 0.1 if step < 18_000 else 0.8, seed)
        assert not SimulatedRun(play, stop={"reward": 0.92}).run(30_000).stopped


def test_a_policy_that_fell_just_before_a_resume_is_not_taken_for_a_changed_game():
    before = SimulatedRun(lambda step: (10.0, 5)).run(20_000).selection.scores
    before.observe_ended(episodes(2.0, 40))
    after = Scores(behavior_settings({}))
    after.load_state_dict(before.state_dict())
    (window,) = after.observe_settled(episodes(2.0, 1001, first_version=np.arange(1001) // 1000), None)
    assert not window.is_changed_game


def test_a_rated_best_model_outlives_a_resume_in_which_no_match_is_lost():
    selection = ModelSelection(behavior_settings({"self_play": {}}))
    best = attrs.evolve(weights_at(5), score=Score("Elo", 1800, 100, {}))
    selection.begin(best, {}, 10)
    selection.offer(lambda: weights_at(10), 10, 0)
    wins = episodes(1.0, 99, result=1, first_version=np.arange(99))
    assert selection.observe(Rollout(Batch(wins), settled=wins), 1700, 20)
    assert selection.to_ship(weights_at(20)) is best


def test_a_rise_that_no_window_has_scored_yet_ships_the_newest_weights():
    run = SimulatedRun(lambda step: (float(step < 3000) / 10, 20)).run(9000)
    assert run.best.step < 3000
    run.selection.scores.observe_ended(episodes(0.7, 50))
    assert (run.best.step, run.best.score.value) == (run.step, pytest.approx(0.7))


def test_early_weights_get_no_credit_for_long_episodes_that_later_ones_won():
    selection = ModelSelection(behavior_settings({}))
    selection.begin(None, {}, 0)
    for version in (0, 10, 20):
        selection.offer(lambda version=version: weights_at(1000 * version), 1000 * version, version)
    slow = episodes(np.where(np.arange(60) % 10, 5.0, -1), 60, first_version=np.arange(60) // 59, last_version=20)
    selection.observe(Rollout(Batch(slow), settled=slow), None, 20_000)
    selection.scores.observe_ended(episodes(np.where(np.arange(50) % 2, 5.0, 1), 50))
    assert selection.to_ship(weights_at(30_000)).step == 30_000


@pytest.mark.parametrize("case", ["alone", "all seats", "rivals"])
def test_stop_reward_waits_while_the_return_says_nothing_and_a_warning_says_so(case, caplog):
    block = {"trainer_type": "dac", "stop": {"reward": -0.5}}
    block |= {"self_play": {"all_seats": True}} if case == "all seats" else {}
    run = SimulatedRun(lambda step: (0.0, 5), **block)
    wins = np.random.default_rng(0).choice([-1.0, 1.0], 200)
    for won in wins if case != "alone" else []:
        run.selection.check.observe(episodes([won, -won], 2, team=[0, 1], result=[won > 0, won < 0]))
    run.run(10_000)
    assert bool(run.stopped) == bool(run.rules.outlook(0)) == (case == "alone")
    Findings("B", behavior_settings(block), run.selection).check(0)
    assert ("stop.reward" in caplog.text) == (case != "alone")
