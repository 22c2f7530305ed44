"""What a run of ML-Agents keeps beside its checkpoints, and the copy that is made before Sparring writes there."""

import filecmp
import logging
import shutil
from collections.abc import Collection
from pathlib import Path

from sparring.base.files import PARTIAL, rename, unused_name
from sparring.base.stored_run import CONFIGURATION
from sparring.saving.logs import read_status

logger = logging.getLogger(__name__)

ORIGINAL = "mlagents-original"
# TensorBoard's files and the replay are never touched, and a copy of the first would show as a second run.
_AT_RISK = (CONFIGURATION, "*.onnx", "run_logs/*.json", "run_logs/*.log", "*/*.pt", "*/*.onnx")


def keep_original(run: Path, checkpoints: Collection[Path]) -> None:
    """Copies the files of an ML-Agents run that Sparring may overwrite.

    The copy's folder appears whole or not at all. It is made again only if ML-Agents has trained here since.
    """
    kept = [each for each in run.glob(f"{ORIGINAL}*") if not each.name.endswith(PARTIAL)]
    copies = ((path, [each / path.parent.name for each in kept]) for path in checkpoints)
    if all(_has_copy(path, folders) for path, folders in copies):
        return
    partial = run / f"{ORIGINAL}{PARTIAL}"
    target = unused_name(run / ORIGINAL, "again") if kept else run / ORIGINAL
    shutil.rmtree(partial, ignore_errors=True)
    for file in [each.relative_to(run) for pattern in _AT_RISK for each in run.glob(pattern)]:
        if not file.parts[0].startswith(ORIGINAL):
            (partial / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(run / file, partial / file)
    rename(partial, target)
    logger.info("This run was made by ML-Agents. Its files are kept in %s.", target)


def _has_copy(path: Path, folders: list[Path]) -> bool:
    return any(filecmp.cmp(path, each, shallow=False) for folder in folders for each in folder.glob("*.pt"))


def original_folder(run: Path) -> Path:
    """Returns where ML-Agents' own files of a run are: the latest copy, since the run's may have been written anew."""
    return max(run.glob(f"{ORIGINAL}*"), key=lambda each: (len(each.name), each.name), default=run)


def read_original_status(run: Path, key: str) -> dict[str, float]:
    """Reads lessons or Elo ratings from the training_status.json that ML-Agents wrote."""
    status = read_status(original_folder(run), key)
    if status is None and key == "lesson_num":
        logger.warning("%s has no readable training_status.json, so lessons and Elo start afresh.", run)
    return status or {}
