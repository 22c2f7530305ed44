"""The files about a run that people and their scripts read, in ML-Agents' formats. A resume needs none."""

import json
import math
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sparring.base.files import write_atomically
from sparring.base.stored_run import CONFIGURATION, STATUS, TIMERS
from sparring.saving.behavior_folder import BehaviorFolder
from sparring.settings.load import to_yaml
from sparring.settings.run import RunSettings
from sparring_envs import __version__
from sparring_envs.wire.package import API_VERSION


def write_configuration(run: Path, settings: RunSettings) -> None:
    write_atomically(run / CONFIGURATION, to_yaml(settings).encode())


def checkpoint_status(folder: BehaviorFolder, rewards: Mapping[int, float | None]) -> dict[str, Any]:
    """Returns a behavior's entry in training_status.json. `rewards` are by step."""
    records = [
        {
            "steps": step,
            "file_path": str(folder.numbered(step, ".onnx")),
            "reward": rewards.get(step),
            "creation_time": folder.numbered(step, ".pt").stat().st_mtime,
            "auxillary_file_paths": [str(folder.numbered(step, ".pt"))],
        }
        for step in folder.steps()
    ]
    final = {"final_checkpoint": records[-1] | {"file_path": str(folder.model)}} if records else {}
    return {"checkpoints": records, **final}


def write_status(run: Path, entries: Mapping[str, Any]) -> None:
    """Writes training_status.json."""
    metadata: dict[str, Any] = {
        "stats_format_version": "0.3.0",
        "sparring_version": __version__,
        "torch_version": torch.__version__,
    }
    lessons = {name: entry["lesson_num"] for name, entry in entries.items() if "lesson_num" in entry}
    if lessons:
        metadata["lessons"] = lessons
    _write_json(run / STATUS, {**entries, "metadata": metadata})


def read_entries(run: Path) -> dict[str, Any]:
    """Reads training_status.json."""
    return json.loads((run / STATUS).read_bytes())


def read_status(run: Path, key: str) -> dict[str, float] | None:
    """Reads the `lesson_num` of each parameter, or the `elo` of each behavior, from training_status.json.

    Returns None if the file cannot be read.
    """
    try:
        values = {name: float(entry[key]) for name, entry in read_entries(run).items() if key in entry}
    except (OSError, ValueError, TypeError, AttributeError):
        return None
    return {name: value for name, value in values.items() if math.isfinite(value)}


def edited_lessons(run: Path) -> dict[str, float]:
    """Returns each `lesson_num` that the user has changed in training_status.json, as ML-Agents lets them.

    It goes by the copy in the file's metadata, since the checkpoint may be an older or a newer one.
    """
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        saved = read_entries(run)["metadata"]["lessons"]
        return {name: each for name, each in (read_status(run, "lesson_num") or {}).items() if each != saved.get(name)}
    return {}


def write_timers(run: Path, tree: Mapping[str, Any], gauges: Mapping[str, Any]) -> None:
    metadata = {
        "timer_format_version": "0.1.0",
        "start_time_seconds": str(int(time.time() - tree["total"])),
        "end_time_seconds": str(int(time.time())),
        "python_version": sys.version,
        "command_line_arguments": " ".join(sys.argv),
        "sparring_version": __version__,
        "communication_protocol_version": API_VERSION,
        "pytorch_version": torch.__version__,
        "numpy_version": np.__version__,
    }
    _write_json(run / TIMERS, {"name": "root", "gauges": gauges, "metadata": metadata, **tree})


def _write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps(content, indent=4).encode())
