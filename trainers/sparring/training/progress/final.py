"""The last trials of a run that has finished. They come after the last step, so change nothing that is learned."""

import logging
import time
from collections.abc import Callable, Collection

from sparring.base.errors import SparringError
from sparring.collect.collector import Rollout
from sparring.collect.env_manager import StepResult
from sparring.collect.silence import Presence
from sparring.games.interface import GameControls
from sparring.training.trainer import Trainer
from sparring_envs import UnityException

logger = logging.getLogger(__name__)

_LONGEST_SILENCE = 20
"""In seconds. The Editor may have been stopped, and a finished run must not wait for Play."""


def _begin_judging(trainer: Trainer) -> None:
    trainer.judge.begin_final(trainer.checkpoint_with_shared())


def _begin_calming(trainer: Trainer) -> None:
    if best := trainer.judge.to_ship(trainer.checkpoint()):
        trainer.calmer.begin_final(best, trainer.judge, trainer.step)


def _begin_keeping(trainer: Trainer) -> None:
    if trainer.keeper:
        trainer.keeper.begin_final(trainer.checkpoint().without_experience().copy(), trainer.judge)


_STAGES = {
    "judge the models": _begin_judging,
    "calm the best model": _begin_calming,
    "make it keep its limits": _begin_keeping,
}


def play_final(
    trainers: Collection[Trainer], games: GameControls, step: Callable[[], StepResult], is_stopped: Callable[[], object]
) -> None:
    """Plays until each behavior's best model and its manner are known, or something `is_stopped`."""
    # A resume goes on with the same random numbers as if these had not been played.
    generators = [(each.collector.policy.random, each.collector.policy.random.state_dict()) for each in trainers]
    try:
        for aim, begin in _STAGES.items():
            for trainer in trainers:
                trainer.calmer.search = None
                begin(trainer)
                trainer.collector.set_trials(trainer.trials)
                if trainer.trials:
                    trainer.collector.set_opponents(())
            if playing := [each for each in trainers if each.trials]:
                logger.info("A few more episodes are played, to %s.", aim)
                if not _play(playing, games, step, is_stopped):
                    break
    finally:
        for generator, state in generators:
            generator.load_state_dict(state)


def _play(
    playing: Collection[Trainer], games: GameControls, step: Callable[[], StepResult], is_stopped: Callable[[], object]
) -> bool:
    """Begins all episodes anew, and plays the trials. Returns whether the game can go on."""
    presence, heard_at, is_over = Presence(), time.monotonic(), False
    has_played = False
    try:
        games.reset()
        while not (is_over or is_stopped() or games.quit or time.monotonic() - heard_at > _LONGEST_SILENCE):
            if rollouts := step().rollouts:
                presence.observe(rollouts)
                heard_at = time.monotonic()
            for trainer in playing:
                if trainer.name in rollouts:
                    _observe(trainer, rollouts[trainer.name])
            # Where episodes never end, a trial's are cut, and no others would begin.
            heard = [rollouts[each.name] for each in playing if each.trials and each.name in rollouts]
            if any(each.trial_steps for each in heard):
                has_played = True
            elif has_played and heard and all(each.decisions >= each.agents for each in heard):
                games.reset()
                has_played = False
            is_over = not any(each.trials and not presence.is_gone(each.name) for each in playing)
    except (SparringError, UnityException) as error:
        logger.warning("The models could not be played to the end: %s", error)
    for trainer in playing:
        trainer.judge.end_final()
    return is_over


def _observe(trainer: Trainer, rollout: Rollout) -> None:
    judge, trials = trainer.judge, trainer.trials
    judge.observe_final(trainer.calmer.observe(rollout, judge))
    if trainer.keeper:
        trainer.keeper.observe_final(rollout, judge)
    if trainer.trials is not trials:
        trainer.collector.set_trials(trainer.trials)
