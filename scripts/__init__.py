"""Run these from the checkout's root, as in `python -m scripts.measure.speed`. They share the tests' `support`."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
