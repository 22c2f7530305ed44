"""Scores a run's snapshots anew, by playing each of them."""

from pathlib import Path
from typing import NamedTuple

import attrs

from sparring.base.errors import SparringError
from sparring.base.files import safe_name, write_for_user
from sparring.saving.behavior_folder import BehaviorFolder
from sparring.saving.checkpoint import Checkpoint, Score
from sparring.tools.playing.evaluator import BehaviorScore
from sparring.tools.playing.models import CheckpointModel, LoadedModel
from sparring.tools.playing.play import play
from sparring.tools.playing.setup import Setup


class Measured(NamedTuple):
    """A snapshot as it was, and how it plays with sampled and with deterministic actions."""

    snapshot: Checkpoint
    sampled: BehaviorScore
    deterministic: BehaviorScore


def measure_snapshots(setup: Setup, run: Path) -> list[Measured]:
    """Stores a new score for each of a behavior's snapshots. Returns how each has played."""
    name = setup.only_behavior()
    folder = BehaviorFolder((setup.folder or run) / safe_name(name))
    snapshots = folder.read_skills()
    before = folder.snapshot_paths()
    if snapshots[-1].settings["self_play"]:
        raise SparringError(
            "Under self-play, a snapshot's return says little. `sparring tournament` can play their files."
        )
    best = snapshots[-1].score
    assert best
    measured = []
    results = []
    with setup.games() as games:
        for snapshot in snapshots:
            models = setup.models | {name: LoadedModel(CheckpointModel(snapshot, setup.seed), name, snapshot)}
            played: list[BehaviorScore] = []
            for deterministic in (False, True):
                games.reset()
                played += play(games, models, setup.episodes, behavior=name, deterministic=deterministic).values()
            found = played[0]
            score = Score(best.measure, found.mean, found.episodes, best.lessons, measured=True)
            measured.append(attrs.evolve(snapshot.actor_only(), score=score))
            results.append(Measured(snapshot, *played))
    for snapshot in measured:
        write_for_user(folder.snapshot_path(snapshot), snapshot.to_bytes())
    for old in set(before) - set(map(folder.snapshot_path, measured)):
        old.unlink()
    return results
