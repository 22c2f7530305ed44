"""The training loop: where its rollouts come from, what it does with each, and how it ends."""

import logging
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from sparring.collect.collector import Collector
from sparring.collect.env_manager import EnvManager, StepResult, TeamInfo
from sparring.games.interface import GameControls
from sparring.games.open_games import open_games
from sparring.networks.devices import choose_device, torch_threads
from sparring.saving.behavior_folder import BehaviorFolder
from sparring.saving.run_folder import RunFolder
from sparring.saving.saver import Saver
from sparring.settings.run import RunSettings
from sparring.stats.live import LiveView, Overview
from sparring.stats.tensorboard import read_curves
from sparring.stats.timers import Timers, explain_time
from sparring.stats.writers import end_writers
from sparring.training.interrupts import Interrupts
from sparring.training.progress.final import play_final
from sparring.training.reporter import Listeners
from sparring.training.results import BehaviorResults, Results
from sparring.training.run import TrainingRun
from sparring_envs.desktop import awake

logger = logging.getLogger(__name__)


def train(settings: RunSettings, listeners: Listeners) -> Results:
    """Trains until every behavior has finished, or something ends the run. It always saves."""
    seed = settings.env_settings.draw_seed()
    device = choose_device(settings.torch_settings.device)
    timers = Timers()
    logger.info("The seed is %d.", seed)
    with RunFolder(settings) as folder, torch_threads(1), ExitStack() as files:
        run = TrainingRun(settings, folder, seed, device, timers, listeners)
        files.callback(run.close_files)
        ended_by = "error"
        if listeners.writers:
            files.callback(lambda: end_writers(listeners.writers, final_results(run, folder, ended_by)))
        saver = Saver(run.list_writes, settings.checkpoint_settings.checkpoint_minutes)
        saver.save()
        with (
            nullcontext() if settings.checkpoint_settings.allow_sleep else awake(),
            Interrupts(run.cut_updates_short) as interrupts,
            open_rollouts(settings, seed, timers, folder.logs, saver.save, run.collector_for) as (games, step),
            LiveView() as view,
        ):
            games.set_parameters(run.curriculum.parameters())
            try:
                while not (ending := _ending(run, games, folder, interrupts)):
                    run.receive(step())
                    run.advance(games)
                    timers.lap("learning")
                    run.check_folder(soon=False)
                    if run.folder_changed:
                        saver.save()
                    elif saver.due(run.checkpoint_due, run.busy):
                        saver.save_what_is_due()
                        timers.lap("saving")
                    run.start_background_updates()
                    (listeners.watch or view.show)(lambda: live_status(run, games))
                if ending == "finished":
                    run.close()
                    play_final(run.trainers.values(), games, step, lambda: interrupts.count or folder.stop_requested())
                ended_by = ending
            finally:
                _save_last(run, saver, interrupts)
                interrupts.saved.set()
        if ended_by == "error":  # No error has come this far but a second Ctrl-C, which `interrupts` swallows.
            ended_by = "signal"
        _explain_end(run, timers, ended_by, interrupts.name)
        return final_results(run, folder, ended_by)


@contextmanager
def open_rollouts(
    settings: RunSettings,
    seed: int,
    timers: Timers,
    log_folder: Path | None,
    save: Callable[[], None],
    collector_for: Callable[[TeamInfo], Collector],
) -> Iterator[tuple[GameControls, Callable[[], StepResult]]]:
    """Starts the games, here or on a Ray cluster, and gives them with the function that collects the next rollouts.

    `save` is called when the games may be about to go.
    """
    if not settings.ray_settings.ray_address:
        with closing(open_games(settings, seed, timers, log_folder, save)) as games:
            yield games, EnvManager(games, collector_for, timers).step
        return
    from sparring.remote.cluster import connected

    with connected(settings.ray_settings, settings.env_settings.num_envs):
        from sparring.remote.remote_games import RemoteGames

        with closing(RemoteGames(settings, seed, timers, log_folder, save, collector_for)) as remote:
            yield remote, remote.step


def live_status(run: TrainingRun, games: GameControls) -> Overview:
    """Returns the state of the run for the live view."""
    statuses = [each.status(run.rating(name), run.seconds) for name, each in run.trainers.items()]
    return Overview(statuses, run.curriculum.describe(), games.states())


def final_results(run: TrainingRun, folder: RunFolder, ended_by: str) -> Results:
    """Returns each behavior's last step, mean return, files and curves at the run's end."""
    behaviors = {
        name: behavior_results(folder.behavior(name), each.step, each.scores.mean_return, each.ended_by)
        for name, each in run.trainers.items()
    }
    return Results(folder.path, ended_by, behaviors)


def behavior_results(files: BehaviorFolder, step: int, reward: float | None, ended_by: str | None) -> BehaviorResults:
    model, best, newest = (path if path.exists() else None for path in (files.model, files.best_model, files.newest))
    return BehaviorResults(step, reward, ended_by, model, best, newest, read_curves(files.path))


def _ending(run: TrainingRun, games: GameControls, folder: RunFolder, interrupts: Interrupts) -> str | None:
    """Returns what has ended the run, if anything has."""
    if run.finished:
        return "finished"
    if run.callback_wants_stop:
        return "callback"
    if interrupts.count:
        return "signal"
    if games.quit:
        return "quit"
    return "stop" if folder.stop_requested() else None


def _save_last(run: TrainingRun, saver: Saver, interrupts: Interrupts) -> None:
    """Saves even if an update in the background has failed. Only a further Ctrl-C gives up on a full disk."""
    with interrupts.shielded():
        try:
            run.close()
        finally:
            saver.save_last(lambda: interrupts.count)


def _explain_end(run: TrainingRun, timers: Timers, ended_by: str, signal: str) -> None:
    if run.trainers:
        logger.info("%s", explain_time(timers.shares(), run.settings))
    run.warn_of_unused_blocks()
    rules = {trainer.ended_by for trainer in run.trainers.values()}
    if ended_by == "finished" and run.unfinished:
        logger.info("The run was ended because %s stopped reporting. --resume goes on.", sorted(run.unfinished))
    elif ended_by == "finished" and rules == {"max_steps"}:
        logger.info("Every behavior has reached max_steps. To train further, raise it and use --resume.")
    elif ended_by == "finished" and rules == {"minutes"}:
        logger.info("The run was ended by stop.minutes. --resume trains for as long again.")
    elif ended_by == "finished":
        names = " and ".join(sorted(rule if rule == "max_steps" else f"stop.{rule}" for rule in map(str, rules)))
        is_auto = any(each.stopped_by and each.stop_rules.is_automatic for each in run.trainers.values())
        change = "add --set stop=null --set max_steps=N to" if is_auto else "change that and use"
        logger.info("The run was ended by %s. To train further, %s --resume.", names, change)
    else:
        cause = {"stop": "`sparring stop`", "callback": "a callback", "quit": "the game", "signal": signal}[ended_by]
        logger.info("The run was ended by %s. --resume goes on.", cause)
    for name, trainer in run.trainers.items():
        if trainer.keeper:
            trainer.keeper.warn_if_unchecked()
        files = trainer.checkpointer.folder
        earlier = [each.with_suffix(".onnx") for each in files.earlier] + [files.best_model] * bool(
            trainer.judge.winner
        )
        if trainer.judge.is_in_doubt and (earlier := [each for each in earlier if each.exists()]):
            message = "An earlier model of %r may play better than the newest. Ship the one that wins this:"
            logger.warning(f"{message}\n  sparring eval %s", name, " ".join(map(_quoted, [files.model, *earlier])))


def _quoted(path: Path) -> str:
    return subprocess.list2cmdline([path]) if sys.platform == "win32" else shlex.quote(str(path))
