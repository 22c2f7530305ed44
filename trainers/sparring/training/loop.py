"""The training loop."""

import logging
import random
from collections.abc import Callable
from contextlib import closing

from sparring.collect.env_manager import EnvManager, Turn
from sparring.collect.games import GameControls
from sparring.collect.open_games import open_games
from sparring.devices import choose_device, torch_threads
from sparring.runs.run_folder import RunFolder
from sparring.settings.run import RunSettings
from sparring.stats.live import LiveView
from sparring.stats.timers import Timers, explain_time
from sparring.training.interrupts import Interrupts
from sparring.training.outcome import Results
from sparring.training.overview import conclude, look
from sparring.training.reporter import Audience
from sparring.training.roster import Roster
from sparring.training.saver import Saver

logger = logging.getLogger(__name__)


def train(settings: RunSettings, audience: Audience) -> Results:
    """Runs until every behavior has finished, or something ends the run. It always saves."""
    seed = settings.env_settings.seed if settings.env_settings.seed >= 0 else random.SystemRandom().randrange(10_000)
    device, timers = choose_device(settings.torch_settings.device), Timers()
    logger.info("The seed is %d.", seed)
    with RunFolder(settings) as folder, torch_threads(1):
        roster = Roster(settings, folder, seed, device, timers, audience)
        saver, ended_by = Saver(roster, folder, settings.checkpoint_settings, timers), "signal"
        with Interrupts() as interrupts:
            games, play_turn = _start_games(settings, seed, roster, folder, saver, timers)
            with closing(games), LiveView(roster.training) as view:
                games.set_parameters(roster.curriculum.parameters())
                try:
                    while not (ending := _ending(roster, games, folder, interrupts)):
                        roster.receive(play_turn())
                        roster.move_on(games)
                        timers.lap("learning")
                        saver.save_if_due()
                        view.show(lambda: look(roster, games))
                    ended_by = ending
                    if roster.training and roster.members:
                        logger.info("%s", explain_time(timers.shares(), roster.settings))
                finally:
                    saver.save_last(interrupts)
        return conclude(roster, folder, ended_by)


def _ending(roster: Roster, games: GameControls, folder: RunFolder, interrupts: Interrupts) -> str | None:
    if roster.finished:
        return "finished"
    if roster.audience.wants_stop:
        return "callback"
    return "signal" if interrupts.count else "quit" if games.quit else "stop" if folder.stop_requested() else None


def _start_games(
    settings: RunSettings, seed: int, roster: Roster, folder: RunFolder, saver: Saver, timers: Timers
) -> tuple[GameControls, Callable[[], Turn]]:
    logs = folder.logs if roster.training else None
    games = open_games(settings, seed, timers, logs, saver.save)
    return games, EnvManager(games, roster.welcome, timers).play_turn
