"""The training loop."""

import logging

from sparring.devices import choose_device, torch_threads
from sparring.games.interface import GameControls
from sparring.saving.run_folder import RunFolder
from sparring.settings.run import RunSettings
from sparring.stats.live import LiveView
from sparring.stats.timers import Timers
from sparring.training.interrupts import Interrupts
from sparring.training.overview import conclude, look
from sparring.training.play import open_rollouts
from sparring.training.reporter import Listeners
from sparring.training.results import Results
from sparring.training.run import TrainingRun
from sparring.training.saver import Saver

logger = logging.getLogger(__name__)


def train(settings: RunSettings, listeners: Listeners) -> Results:
    """Runs until every behavior has finished, or something ends the run. It always saves."""
    seed = settings.env_settings.draw_seed()
    device, timers = choose_device(settings.torch_settings.device), Timers()
    logger.info("The seed is %d.", seed)
    with RunFolder(settings) as folder, torch_threads(1):
        run = TrainingRun(settings, folder, seed, device, timers, listeners)
        saver, ended_by = Saver(run, folder, settings.checkpoint_settings, timers), "signal"
        logs = folder.logs if run.training else None
        with (
            Interrupts() as interrupts,
            open_rollouts(settings, seed, timers, logs, saver.save, run.collector_for) as (games, step),
            LiveView(run.training) as view,
        ):
            games.set_parameters(run.curriculum.parameters())
            try:
                while not (ending := _ending(run, games, folder, interrupts)):
                    run.receive(step())
                    run.advance(games)
                    timers.lap("learning")
                    saver.save_if_due()
                    view.show(lambda: look(run, games))
                ended_by = ending
            finally:
                saver.save_last(interrupts)
        return conclude(run, folder, timers, ended_by)


def _ending(run: TrainingRun, games: GameControls, folder: RunFolder, interrupts: Interrupts) -> str | None:
    if run.finished:
        return "finished"
    if run.listeners.wants_stop:
        return "callback"
    return "signal" if interrupts.count else "quit" if games.quit else "stop" if folder.stop_requested() else None
