"""A run's checkpoints by the names that users give them: last, best, or a step."""

from pathlib import Path

from sparring.errors import SparringError, did_you_mean
from sparring.files import safe_name
from sparring.runs.behavior_folder import BehaviorFolder, behavior_folders
from sparring.runs.checkpoint import AnyCheckpoint, Checkpoint, read_checkpoint


def choose_checkpoints(run: Path, behavior: str | None, which: str) -> list[Checkpoint]:
    """One for each behavior, or for the one that is named."""
    folders = {each.path.name: each for each in behavior_folders(run)}
    if not folders:
        raise SparringError(f"{run} has no checkpoint yet. Train first, or name another run.")
    if behavior is not None and safe_name(behavior) not in folders:
        raise SparringError(
            f"{run} has no behavior {behavior!r}. It has {list(folders)}.{did_you_mean(behavior, folders)}"
        )
    return [_choose(each, which) for name, each in folders.items() if behavior is None or name == safe_name(behavior)]


def own_checkpoint(path: Path) -> Checkpoint:
    return _require_own(read_checkpoint(path))


def _choose(folder: BehaviorFolder, which: str) -> Checkpoint:
    if which.lower() == "last":
        return _require_own(folder.load())
    kept = {"best": folder.best} if folder.best.exists() else {}
    kept |= {str(step): folder.numbered(step, ".pt") for step in folder.steps()}
    if which.lower() not in kept:
        raise SparringError(f"{folder.path} has no checkpoint {which!r}. It has: {', '.join(['last', *kept])}.")
    return own_checkpoint(kept[which.lower()])


def _require_own(checkpoint: AnyCheckpoint) -> Checkpoint:
    if not isinstance(checkpoint, Checkpoint):
        raise SparringError(
            f"{checkpoint.path} was written by ML-Agents, and does not hold the game's shapes. Use the run's .onnx "
            "file, or first go on with the run for a moment: learn --resume."
        )
    return checkpoint
