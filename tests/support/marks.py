"""Leaves the longer cases of a test to `pytest -m slow`."""

import pytest


def slow(*cases):
    """Returns `cases` as parameters that are marked slow. A tuple is one case of several arguments."""
    return [pytest.param(*case if isinstance(case, tuple) else [case], marks=pytest.mark.slow) for case in cases]
