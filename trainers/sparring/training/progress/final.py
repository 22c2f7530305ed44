"""The last play-off of a run that has finished. It comes after the last step, so it changes nothing that is learned."""

import logging
import time
from collections.abc import Callable, Collection

from sparring.base.errors import SparringError
from sparring.collect.env_manager import StepResult
from sparring.collect.silence import Presence
from sparring.games.interface import GameControls
from sparring.training.trainer import Trainer
from sparring_envs import UnityException

logger = logging.getLogger(__name__)

_LONGEST_SILENCE = 20
"""In seconds. The Editor may have been stopped, and a finished run must not wait for Play."""


def play_final(
    trainers: Collection[Trainer], games: GameControls, step: Callable[[], StepResult], is_stopped: Callable[[], object]
) -> None:
    """Begins all episodes anew, and plays until each behavior's best model is known, or something `is_stopped`."""
    playing = [each for each in trainers if each.begin_final()]
    if not playing:
        return
    logger.info("Training has ended. A few more episodes are played, to judge the models.")
    # A resume goes on with the same random numbers as if these had not been played.
    generators = [(each.collector.policy.random, each.collector.policy.random.state_dict()) for each in trainers]
    presence, heard_at = Presence(), time.monotonic()
    try:
        games.reset()
        while not (is_stopped() or games.quit or time.monotonic() - heard_at > _LONGEST_SILENCE):
            if rollouts := step().rollouts:
                presence.observe(rollouts)
                heard_at = time.monotonic()
            for trainer in playing:
                if trainer.name in rollouts:
                    trainer.judge.observe_final(rollouts[trainer.name])
            if not any(each.judge.play_off and not presence.is_gone(each.name) for each in playing):
                break
    except (SparringError, UnityException) as error:
        logger.warning("The models could not be played to the end: %s", error)
    finally:
        for generator, state in generators:
            generator.load_state_dict(state)
    for trainer in playing:
        trainer.judge.end_final()
