"""`--inference`: plays a run's policies with its summaries, and neither learns nor changes a file."""

import logging
from collections import deque
from contextlib import nullcontext

import attrs
import numpy as np
from torch import nn

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.files import safe_name
from sparring.base.state import Random
from sparring.base.stored_run import find_run
from sparring.collect.collector import Collector, Rollout, build_collector
from sparring.collect.env_manager import TeamInfo
from sparring.networks.actor import build_actor
from sparring.networks.devices import choose_device, place, torch_threads
from sparring.saving.behavior_folder import BehaviorFolder, behavior_folders
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.mlagents.folder import read_original_status
from sparring.saving.restore import restore_what_fits
from sparring.saving.sources import Sources
from sparring.settings.run import RunSettings
from sparring.settings.structure import to_plain
from sparring.stats.game_statistics import GameStatistics
from sparring.stats.timers import Timers
from sparring.stats.writers import end_writers
from sparring.training.curriculum import Curriculum
from sparring.training.interrupts import Interrupts
from sparring.training.loop import behavior_results, open_rollouts
from sparring.training.progress.scores import EPISODES
from sparring.training.reporter import Listeners, Reporter
from sparring.training.results import Results
from sparring.training.starting_point import StartingPoint, fitted_to_game, require_same_shapes, starting_point
from sparring_envs.desktop import awake

logger = logging.getLogger(__name__)


class Player:
    """One behavior's collector and reporter, with weights that do not change."""

    def __init__(self, team: TeamInfo, start: StartingPoint, run: RunSettings, seed: int, reporter: Reporter) -> None:
        settings = attrs.evolve(start.settings, self_play=None)
        actor = build_actor(team.spec, settings)
        learned = nn.ModuleDict({"actor": actor})
        untrained = Checkpoint(
            behavior=team.behavior,
            spec=team.spec,
            settings=to_plain(settings),
            package_version=team.package_version,
            step=0,
            learned=learned.state_dict(),
        )
        checkpoint = fitted_to_game(start._replace(snapshots=[]), untrained)[0]
        restore_what_fits(checkpoint, learned, settings)
        logger.info("Behavior %r starts from the weights of step %d.", team.behavior, checkpoint.step)
        placement = place(choose_device(run.torch_settings.device), run.torch_settings, team.spec, settings)
        self.collector = build_collector(
            team.behavior,
            actor,
            settings,
            run,
            placement.acting_device,
            Random(seed),
            checkpoint.manner,
            checkpoint.dials,
        )
        self.reporter = reporter
        self.step = 0
        self.returns: deque[float] = deque(maxlen=EPISODES)
        reporter.begin(0, None)

    def receive(self, rollout: Rollout) -> None:
        self.reporter.observe(rollout)
        self.step += rollout.batch.steps if rollout.batch else 0
        if episodes := rollout.episodes:
            self.returns.extend(episodes.returns.tolist())


def infer(settings: RunSettings, listeners: Listeners) -> Results:
    """Plays until a signal, a callback or the game ends it."""
    seed = settings.env_settings.draw_seed()
    logger.info("The seed is %d.", seed)
    folder = settings.checkpoint_settings.folder
    curriculum = Curriculum(settings, seed)
    sources = _read_sources(settings, curriculum)
    timers = Timers()
    statistics = GameStatistics()
    players: dict[str, Player] = {}

    def collector_for(team: TeamInfo) -> Collector:
        name = team.behavior
        if name not in players:
            start = starting_point(team, settings.for_behavior(name), sources, bool(curriculum.describe()), "auto")
            if not start.checkpoint:
                hint = did_you_mean(name, sources.resumed)
                raise SparringError(f"--inference has no weights for behavior {name!r}.{hint} Train it first.")
            players[name] = Player(team, start, settings, seed, Reporter(name, start.settings, listeners, timers))
        require_same_shapes(players[name].collector.policy.actor.spec, team)
        return players[name].collector

    ended_by = "error"
    wants_stop = False
    try:
        with (
            torch_threads(1),
            nullcontext() if settings.checkpoint_settings.allow_sleep else awake(),
            Interrupts() as interrupts,
            open_rollouts(settings, seed, timers, None, lambda: None, collector_for) as (games, step),
        ):
            games.set_parameters(curriculum.parameters())
            while not (wants_stop or interrupts.count or games.quit):
                result = step()
                statistics.report(result.stats, [each.reporter.stats for each in players.values()])
                for name, rollout in result.rollouts.items():
                    players[name].receive(rollout)
                    if players[name].reporter.due:
                        wants_stop |= players[name].reporter.summarize(curriculum.lessons, training=False)
        if wants_stop:
            ended_by = "callback"
        elif interrupts.count:
            ended_by = "signal"
        else:
            ended_by = "quit"
    finally:
        behaviors = {}
        for name, each in players.items():
            reward = float(np.mean(each.returns)) if each.returns else None
            behaviors[name] = behavior_results(BehaviorFolder(folder / safe_name(name)), each.step, reward, None)
        results = Results(folder, ended_by, behaviors)
        end_writers(listeners.writers, results)
    return results


def _read_sources(settings: RunSettings, curriculum: Curriculum) -> Sources:
    """Reads the weights to play with, and puts `curriculum` at their lessons if they are the run's own."""
    start = settings.checkpoint_settings
    sources = Sources(settings)
    blocks = [*settings.behaviors.values(), settings.default_settings]
    if not start.resume and (start.initialize_from or any(each and each.init_path for each in blocks)):
        sources.read_initial()
    elif not sources.read_own(behavior_folders(find_run(start.results_dir, start.run_id, "--inference"))):
        raise SparringError(f"--inference needs weights, but {start.folder} has no checkpoint. Train first.")
    elif shared := sources.shared:
        curriculum.load_state_dict(shared["curriculum"])
    else:
        curriculum.skip_to(read_original_status(start.folder, "lesson_num"))
    curriculum.announce(curriculum.lessons)
    return sources
