"""The training loop."""

import logging
import random
from contextlib import closing

from sparring.collect.env_manager import EnvManager
from sparring.collect.unity_games import UnityGames
from sparring.devices import choose_device, torch_threads
from sparring.runs.run_folder import RunFolder
from sparring.settings.run import RunSettings
from sparring.stats.console import ProgressBars
from sparring.stats.timers import Timers, explain_time
from sparring.training.interrupts import Interrupts
from sparring.training.roster import Roster
from sparring.training.saver import Saver

logger = logging.getLogger(__name__)


def train(settings: RunSettings) -> None:
    """Runs until every behavior is past `max_steps`, the game quits, or a signal comes. It always saves."""
    seed = settings.env_settings.seed if settings.env_settings.seed >= 0 else random.SystemRandom().randrange(10_000)
    device, timers = choose_device(settings.torch_settings.device), Timers()
    training = not settings.checkpoint_settings.inference
    logger.info("The seed is %d.", seed)
    with Interrupts() as interrupts, RunFolder(settings) as folder, torch_threads(1):
        roster = Roster(settings, folder, seed, device, timers)
        saver = Saver(roster, folder, settings.checkpoint_settings, timers)
        games = UnityGames(settings, seed, folder.logs if training else None, timers, on_stop=saver.save)
        with closing(games), ProgressBars(training) as bars:
            games.set_parameters(roster.curriculum.parameters())
            manager = EnvManager(games, roster.welcome, timers)
            try:
                while not (roster.finished or games.quit or interrupts.count):
                    roster.receive(manager.step())
                    if training:
                        _move_on(roster, games)
                    timers.lap("learning")
                    saver.save_if_due()
                    bars.show(roster.progress())
                if training and roster.members:
                    logger.info("%s", explain_time(timers.shares(), roster.settings))
            finally:
                saver.save_last(interrupts)
        if roster.finished:
            logger.info("Every behavior has reached max_steps. To train further, raise it and use --resume.")


def _move_on(roster: Roster, games: UnityGames) -> None:
    """To the next lesson, or the next learning team."""
    if passed := roster.curriculum.advance():
        games.set_parameters(roster.curriculum.parameters())
    if roster.change_teams() or any(criteria.require_reset for criteria in passed):
        games.reset()
