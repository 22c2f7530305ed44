"""Play each of a run's snapshots, and store the scores that --skill then goes by."""

import argparse

import attrs

from sparring.base.errors import SparringError
from sparring.base.files import safe_name, write_for_user
from sparring.base.stored_run import is_running
from sparring.base.terminal import as_table, say
from sparring.cli.arguments import positive
from sparring.cli.playing import add_game_arguments, locate, set_up, with_interval


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run_id", metavar="RUN_ID", help="The run's name.")
    add("--episodes", type=positive, default=100, metavar="N", help="Episodes for each snapshot.")
    add("--behavior", metavar="NAME", help="The behavior to score, if the run has several.")
    add_game_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    path = locate(arguments.run_id, arguments)
    if not path or not path.is_dir() or is_running(path):
        raise SparringError(f"{arguments.run_id} must be a run that is not training. `sparring runs` lists them.")
    setup = set_up(path, arguments)
    from sparring.saving.behavior_folder import BehaviorFolder
    from sparring.tools.playing.models import CheckpointModel, LoadedModel
    from sparring.tools.playing.play import play

    name = setup.only_behavior(arguments.behavior)
    folder = BehaviorFolder((setup.folder or path) / safe_name(name))
    snapshots, before = folder.read_skills(), folder.snapshot_paths()
    if snapshots[-1].settings["self_play"]:
        raise SparringError(
            "Under self-play, a snapshot's return says little. `sparring tournament` can play their files."
        )
    measured, rows = [], []
    with setup.games() as games:
        for snapshot in snapshots:
            games.reset()
            models = setup.models | {name: LoadedModel(CheckpointModel(snapshot, setup.seed), name, snapshot)}
            (found,) = play(games, models, arguments.episodes, behavior=name).values()
            score = {key: (snapshots[-1].score or {})[key] for key in ("measure", "lessons")}
            score |= {"value": found.mean, "episodes": found.episodes, "measured": True}
            measured.append(attrs.evolve(snapshot.actor_only(), score=score))
            rows.append((snapshot.step, f"{snapshot.score_value:.3f}", with_interval(found.mean, found.interval_95)))
    for snapshot in measured:
        write_for_user(folder.snapshot_path(snapshot), snapshot.to_bytes())
    for old in set(before) - set(map(folder.snapshot_path, measured)):
        old.unlink()
    say(as_table(("Step", "Score before", "Score now"), rows))
