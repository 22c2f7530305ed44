"""The training loop."""

import logging

from sparring.devices import choose_device, torch_threads
from sparring.games.interface import GameControls
from sparring.saving.run_folder import RunFolder
from sparring.settings.run import RunSettings
from sparring.stats.live import LiveView
from sparring.stats.timers import Timers
from sparring.training.interrupts import Interrupts
from sparring.training.outcome import Results
from sparring.training.overview import conclude, look
from sparring.training.play import open_rollouts
from sparring.training.reporter import Audience
from sparring.training.roster import Roster
from sparring.training.saver import Saver

logger = logging.getLogger(__name__)


def train(settings: RunSettings, audience: Audience) -> Results:
    """Runs until every behavior has finished, or something ends the run. It always saves."""
    seed = settings.env_settings.draw_seed()
    device, timers = choose_device(settings.torch_settings.device), Timers()
    logger.info("The seed is %d.", seed)
    with RunFolder(settings) as folder, torch_threads(1):
        roster = Roster(settings, folder, seed, device, timers, audience)
        saver, ended_by = Saver(roster, folder, settings.checkpoint_settings, timers), "signal"
        logs = folder.logs if roster.training else None
        with (
            Interrupts() as interrupts,
            open_rollouts(settings, seed, timers, logs, saver.save, roster.collector_for) as (games, step),
            LiveView(roster.training) as view,
        ):
            games.set_parameters(roster.curriculum.parameters())
            try:
                while not (ending := _ending(roster, games, folder, interrupts)):
                    roster.receive(step())
                    roster.advance(games)
                    timers.lap("learning")
                    saver.save_if_due()
                    view.show(lambda: look(roster, games))
                ended_by = ending
            finally:
                saver.save_last(interrupts)
        return conclude(roster, folder, timers, ended_by)


def _ending(roster: Roster, games: GameControls, folder: RunFolder, interrupts: Interrupts) -> str | None:
    if roster.finished:
        return "finished"
    if roster.audience.wants_stop:
        return "callback"
    return "signal" if interrupts.count else "quit" if games.quit else "stop" if folder.stop_requested() else None
