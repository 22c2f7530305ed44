"""No library that Sparring uses may report on its use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SWITCHES = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "RAY_USAGE_STATS_ENABLED": "0"}


@pytest.mark.parametrize(
    ("library", "code"),
    [
        ("onnxruntime", "from sparring.onnx.runtime import load_runtime; load_runtime()"),
        ("huggingface_hub", "from sparring.cli.tools import main; main(['pull', 'me/agent'])"),
    ],
)
def test_the_switches_are_set_when_a_library_is_first_imported(library, code):
    """A stand-in takes the library's place, so that a failure sends nothing."""
    Path(f"{library}.py").write_text(
        f"import os\nprint(*map(os.environ.get, {list(SWITCHES)}), flush=True)\nos._exit(0)"
    )
    clean = {name: value for name, value in os.environ.items() if name not in SWITCHES}
    assert subprocess.check_output([sys.executable, "-c", code], env=clean, text=True).split() == [*SWITCHES.values()]
