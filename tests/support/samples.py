"""Other people's files, which lie beside the checkout and are not part of it."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT.parent / "shared" / "samples"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the folder ../shared/samples is absent")


def samples(pattern):
    return [pytest.param(path, id=f"{path.parent.name}/{path.stem}") for path in sorted(SAMPLES.glob(pattern))]
