"""How a run stands, for the live view and for its end."""

import logging
import statistics

from sparring.games.interface import GameControls
from sparring.saving.run_folder import RunFolder
from sparring.stats.live import BehaviorStatus, Overview
from sparring.stats.tensorboard import read_curves
from sparring.stats.timers import Timers, explain_time
from sparring.training.results import BehaviorResults, Results
from sparring.training.run import Member, TrainingRun

logger = logging.getLogger(__name__)


def look(run: TrainingRun, games: GameControls) -> Overview:
    statuses = []
    for name, (behavior, _, _) in run.members.items():
        reward = statistics.fmean(behavior.judge.recent) if behavior.judge.recent else None
        rating = run.league.rating(name)
        statuses.append(
            BehaviorStatus(name, behavior.step, behavior.settings.max_steps, reward, rating, behavior.ended_by)
        )
    return Overview(statuses, run.curriculum.describe(), games.states())


def conclude(run: TrainingRun, folder: RunFolder, timers: Timers, ended_by: str) -> Results:
    if run.training and run.members:
        logger.info("%s", explain_time(timers.shares(), run.settings))
    rules = {member.behavior.ended_by for member in run.members.values()}
    for name, member in run.members.items():
        if run.training and not member.archive.best.score:
            logger.info("Behavior %r has no best model yet: it has %s.", name, member.behavior.judge.why_no_score)
    if ended_by == "finished" and rules == {"max_steps"}:
        logger.info("Every behavior has reached max_steps. To train further, raise it and use --resume.")
    elif ended_by == "finished":
        names = " and ".join(sorted(rule if rule == "max_steps" else f"stop.{rule}" for rule in map(str, rules)))
        logger.info("The run was ended by %s. To train further, change that and use --resume.", names)
    elif ended_by in ("stop", "callback"):
        logger.info(
            "The run was ended by %s. --resume goes on.", "`sparring stop`" if ended_by == "stop" else "a callback"
        )
    return Results(folder.path, ended_by, {name: _results(member) for name, member in run.members.items()})


def _results(member: Member) -> BehaviorResults:
    behavior, folder = member.behavior, member.archive.folder
    model, best, checkpoint = (
        path if path.exists() else None for path in (folder.model, folder.best_model, folder.newest)
    )
    return BehaviorResults(
        behavior.step, behavior.recent_reward, behavior.ended_by, model, best, checkpoint, read_curves(folder.path)
    )
