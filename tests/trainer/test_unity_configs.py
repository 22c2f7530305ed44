"""Each of Unity's example configurations, against a player with that example's shapes."""

from pathlib import Path

import pytest
import yaml

from sparring.settings.load import load_settings
from support.odd_player import write_noise_demo
from support.runs import RUN, checkpoint, learn
from support.samples import UNITY_CONFIGS, needs_samples

CAMERA = [[3, 84, 84], "png"]
SHAPES = {
    "3DBall": ([[8]], 2, []),
    "3DBallHard": ([[27], [18]], 2, []),
    "Visual3DBall": ([CAMERA], 2, []),
    "Basic": ([[20]], 0, [3]),
    "Crawler": ([[126], [32]], 20, []),
    "Walker": ([[243]], 39, []),
    "Worm": ([[64]], 9, []),
    "FoodCollector": ([[49], [4]], 3, [2]),
    "GridFoodCollector": ([[5, 40, 40]], 3, [2]),
    "VisualFoodCollector": ([CAMERA, [1]], 3, [2]),
    "GridWorld": ([[[3, 64, 84], "png"], [[2], "goal"]], 0, [5]),
    "Hallway": ([[105], [3]], 0, [5]),
    "Match3VectorObs": ([[576]], 0, [127]),
    "Match3VisualObs": ([[6, 9, 8]], 0, [127]),
    "Match3SimpleHeuristic": ([[576]], 0, [127]),
    "Match3SmartHeuristic": ([[576]], 0, [127]),
    "PushBlock": ([[105], [105]], 0, [7]),
    "PushBlockCollab": ([[6, 20, 20]], 0, [7]),
    "Pyramids": ([[56], [56], [56], [4]], 0, [5]),
    "Sorter": ([[20, 23], [40], [4]], 0, [3, 3, 3]),
    "BigWallJump": ([[210], [210], [24]], 0, [3, 3, 3, 2]),
    "SmallWallJump": ([[210], [210], [24]], 0, [3, 3, 3, 2]),
    "DungeonEscape": ([[360], [1], [10]], 0, [7]),
    "SoccerTwos": ([[264], [72]], 0, [3, 3, 3]),
    "Striker": ([[231], [63]], 0, [3, 3, 3]),
    "Goalie": ([[738]], 0, [3, 3, 3]),
}
TEAMS = {"SoccerTwos": [0, 1], "Goalie": [0], "Striker": [1]}
QUICK = {"ppo/Sorter_curriculum"}
CONFIGS = [
    pytest.param(path, id=name, marks=() if name in QUICK else pytest.mark.slow) for name, path in UNITY_CONFIGS.items()
]


def shorten(path):
    """Changes only step counts, buffer sizes and demo paths. Returns the file and a plan for the player."""
    config, plan = yaml.safe_load(path.read_text()), {}
    for name, settings in load_settings(path).behaviors.items():
        block, batch = config["behaviors"][name], settings.hyperparameters.batch_size
        shapes, continuous, branches = SHAPES[name]
        game = {"shapes": shapes, "continuous": continuous, "branches": branches, "agents": 2 * -(-batch // 40)}
        plan |= {
            f"{name}?team={team}": game | {"grouped": settings.trainer_type == "poca"} for team in TEAMS.get(name, [0])
        }
        numbers = block.setdefault("hyperparameters", {})
        block["max_steps"], numbers["buffer_size"] = int(1.6 * batch) + 16, batch
        if settings.trainer_type == "sac":
            numbers["buffer_init_steps"] = batch
        if "self_play" in block:
            block["self_play"] |= {"team_change": block["max_steps"], "save_steps": batch, "swap_steps": batch}
        for part in (block.get("behavioral_cloning"), block.get("reward_signals", {}).get("gail")):
            if part:
                part["demo_path"] = str(Path(f"{name}.demo").resolve())
                write_noise_demo(part["demo_path"], game)
    return config, {"behaviors": plan}


@needs_samples
@pytest.mark.parametrize("path", CONFIGS)
def test_it_trains_exports_and_resumes(path):
    config, plan = shorten(path)
    learn(config, plan=plan)
    before = {name: checkpoint(name) for name in config["behaviors"]}
    for name, block in config["behaviors"].items():
        assert any(key.endswith(".steps") and value > 0 for key, value in before[name].learned.items())
        (RUN / f"{name}.onnx").unlink()
        block["max_steps"] = before[name].step
    learn(config, "--resume", plan=plan)
    for name, old in before.items():
        assert old.step < checkpoint(name).step and (RUN / f"{name}.onnx").exists()
