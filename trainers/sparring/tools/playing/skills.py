"""Scores a run's snapshots anew, by playing each of them."""

from pathlib import Path
from typing import NamedTuple

import attrs

from sparring.base.errors import SparringError
from sparring.base.files import safe_name, write_for_user
from sparring.saving.behavior_folder import BehaviorFolder
from sparring.saving.checkpoint import Checkpoint, Score
from sparring.tools.playing.evaluator import BehaviorScore
from sparring.tools.playing.models import as_loaded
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
    snapshots = folder.read_calm_skills()
    before = folder.snapshot_paths()
    best = snapshots[-1].score
    assert best
    is_rated = bool(snapshots[-1].settings["self_play"])
    measured = []
    results = []
    with setup.games() as games:
        for snapshot in snapshots:
            model = as_loaded(snapshot, name, setup.seed)
            sampled = setup.score(games, name, model)
            if is_rated and len(sampled.teams) > 1:
                raise SparringError(
                    "A snapshot's return against itself says little. Start the game with an opponent of its own, "
                    "through --env or --env-args. Or let `sparring tournament` play the snapshots' files."
                )
            deterministic = setup._replace(deterministic=True).score(games, name, model)
            measure = "reward" if is_rated else best.measure
            score = Score(measure, sampled.mean, sampled.episodes, best.lessons, measured=True)
            measured.append(attrs.evolve(snapshot.actor_only(), score=score, manner_score=score))
            results.append(Measured(snapshot, sampled, deterministic))
    for snapshot in measured:
        write_for_user(folder.snapshot_path(snapshot), snapshot.to_bytes())
    for old in set(before) - set(map(folder.snapshot_path, measured)):
        old.unlink()
    return results
