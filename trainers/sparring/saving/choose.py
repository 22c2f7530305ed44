"""Which of a run's models a tool is to take."""

import logging
from pathlib import Path

import attrs

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.files import safe_name
from sparring.base.stored_run import seed_folders, why_no_checkpoint
from sparring.saving.behavior_folder import (
    BehaviorFolder,
    behavior_folders,
    own_checkpoint,
    require_own,
)
from sparring.saving.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

Which = str | float | None
"""A checkpoint: "last", "best", a step as text, a skill from 0 to 1, or None for the best if there is one."""
NEAR_SKILL = 0.15
"""A difference in skill that needs no warning."""


def best_seed(run: Path) -> Path:
    """Returns the folder of the seed with the best model, or the run's own if it was trained without `--seeds`."""
    if not (seeds := [seed for seed in seed_folders(run) if behavior_folders(seed)]):
        return run

    def score(seed: Path) -> tuple[int, int, float]:
        found = [best for folder in behavior_folders(seed) if (best := folder.read_best())]
        lessons = sum(sum(best.score.lessons.values()) for best in found if best.score)
        return len(found) + lessons, sum(best.keeps_limits for best in found), sum(best.score_value for best in found)

    best = max(seeds, key=score)
    logger.info("Of the %d seeds of %s, %s has the best score, and is used.", len(seeds), run, best.name)
    return best


def choose_checkpoints(run: Path, behavior: str | None, which: Which) -> list[Checkpoint]:
    """Loads a checkpoint for each behavior, or for the one that is named."""
    folders = {each.path.name: each for each in behavior_folders(run)}
    if not folders:
        raise SparringError(why_no_checkpoint(run))
    if behavior is not None and safe_name(behavior) not in folders:
        raise SparringError(
            f"{run} has no behavior {behavior!r}. It has {list(folders)}.{did_you_mean(behavior, folders)}"
        )
    return [_choose(each, which) for name, each in folders.items() if behavior is None or name == safe_name(behavior)]


def _nearest_skill(folder: BehaviorFolder, skill: float) -> Checkpoint:
    """Returns the snapshot whose score is nearest to that share of the way from the first score to the best."""
    snapshots = folder.read_skills()
    first, top = snapshots[0].score_value, snapshots[-1].score_value
    wanted = first + skill * (top - first)
    chosen = min(snapshots, key=lambda each: abs(each.score_value - wanted))
    scores = ", ".join(f"{each.score_value:.4g}" for each in snapshots)
    message = "Skill %g of %r is a score of %.4g. The nearest snapshot scored %.4g, of these: %s."
    logger.info(message, skill, chosen.behavior, wanted, chosen.score_value, scores)
    scored = [each.score for each in snapshots if each.score]
    if len(snapshots) == 1:
        logger.warning("Its score has not risen yet, so every skill gives this one model.")
    elif chosen.score and chosen.score.estimated:
        logger.warning("The agent learned too quickly here for more than a guess. `sparring skills` measures it.")
    elif any(each.inherited or not each.compares_with(scored[-1]) for each in scored):
        logger.warning("The lower scores are from an earlier run or lesson. `sparring skills` measures them anew.")
    elif abs(chosen.score_value - wanted) > NEAR_SKILL * (top - first):
        logger.warning(
            "No snapshot scored near that. `sparring export --skill` with `--episodes 50` fills the gap by playing."
        )
    return chosen


def _to_ship(folder: BehaviorFolder) -> Checkpoint:
    """Returns the best model, for the game as it last was: its package and lessons may have changed since."""
    newest = require_own(folder.load())
    if best := folder.read_best():
        return attrs.evolve(best, package_version=newest.package_version, shared=newest.shared)
    if folder.best.exists():
        logger.warning("%s cannot be read, so the newest model is used.", folder.best)
    return newest


def _choose(folder: BehaviorFolder, which: Which) -> Checkpoint:
    if which is None:
        return _to_ship(folder)
    if not isinstance(which, str):
        return folder.read_weaker(which) or _nearest_skill(folder, which)
    if which.lower() == "last":
        return require_own(folder.load())
    kept = {"best": folder.best} if folder.best.exists() else {}
    kept |= {str(step): folder.numbered(step, ".pt") for step in folder.steps()}
    if which.lower() not in kept:
        raise SparringError(f"{folder.path} has no checkpoint {which!r}. It has: {', '.join(['last', *kept])}.")
    return own_checkpoint(kept[which.lower()])
