"""The files about a run that people and their scripts read, in ML-Agents' formats. A resume needs none."""

import json
import sys
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from sparring import __version__
from sparring.runs.behavior_folder import BehaviorFolder
from sparring.runs.files import write_atomically
from sparring.runs.run_folder import RunFolder
from sparring.settings.load import to_yaml
from sparring.settings.run import RunSettings
from sparring_envs.wire.package import API_VERSION


def write_configuration(folder: RunFolder, settings: RunSettings) -> None:
    write_atomically(folder.path / "configuration.yaml", to_yaml(settings).encode())


def checkpoint_status(folder: BehaviorFolder, rewards: Mapping[int, float | None]) -> dict[str, Any]:
    """A behavior's entry in training_status.json. `rewards` are by step."""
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


def write_status(folder: RunFolder, entries: Mapping[str, Any]) -> None:
    metadata = {"stats_format_version": "0.3.0", "sparring_version": __version__, "torch_version": torch.__version__}
    _write_json(folder, "training_status.json", {**entries, "metadata": metadata})


def write_timers(folder: RunFolder, tree: Mapping[str, Any], gauges: Mapping[str, Any]) -> None:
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
    _write_json(folder, "timers.json", {"name": "root", "gauges": gauges, "metadata": metadata, **tree})


def _write_json(folder: RunFolder, name: str, content: Mapping[str, Any]) -> None:
    write_atomically(folder.logs / name, json.dumps(content, indent=4).encode())
