"""Other people's files, which are not part of the checkout. CONTRIBUTING.md says what they are.

Tests name the files that they read, so that each is counted as skipped without the folder, and fails without the file.
"""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
NAMED_FOLDER = os.environ.get("SPARRING_SAMPLES")
SAMPLES = Path(NAMED_FOLDER or ROOT.parent / "shared" / "samples").resolve()
needs_samples = pytest.mark.skipif(
    not SAMPLES.is_dir(), reason="there are no sample files: SPARRING_SAMPLES is unset, and ../shared/samples is absent"
)

_UNITY_CONFIGS = {
    "imitation": "Crawler Hallway PushBlock Pyramids",
    "poca": "DungeonEscape PushBlockCollab SoccerTwos StrikersVsGoalie",
    "ppo": """3DBall 3DBallHard 3DBall_randomize Basic Crawler FoodCollector GridWorld Hallway Match3 PushBlock Pyramids
        PyramidsRND Sorter_curriculum Visual3DBall VisualFoodCollector Walker WallJump WallJump_curriculum Worm""",
    "sac": "3DBall 3DBallHard Basic Crawler FoodCollector GridWorld Hallway PushBlock Pyramids Walker WallJump Worm",
}
UNITY_CONFIGS = {
    f"{folder}/{name}": SAMPLES / "configs" / "unity" / folder / f"{name}.yaml"
    for folder, names in _UNITY_CONFIGS.items()
    for name in names.split()
}
