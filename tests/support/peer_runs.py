"""Runs made by ML-Agents 1.1.0. As a script, given its virtual environment, it makes tests/data/mlagents again."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.odd_player import write_noise_demo
from support.runs import arguments, tiny
from support.samples import ROOT
from support.side_by_side import peer_command

FOLDER = ROOT / "tests" / "data" / "mlagents"
SMALL = {"network_settings": {"hidden_units": 8, "num_layers": 1, "normalize": True}}
HYBRID = {"shapes": [[3], [[2], "goal"]], "continuous": 2, "branches": [3, 2]}
NETWORK = {"normalize": True, "hidden_units": 8, "num_layers": 2}
MEMORY = {"memory": {"sequence_length": 4, "memory_size": 8}}
LESSON = {"behavior": "Ppo", "measure": "progress", "threshold": 0.5}
CONFIG = {
    "behaviors": {
        "Ppo": tiny(
            network_settings=NETWORK | MEMORY,
            reward_signals={
                "extrinsic": {},
                "rnd": SMALL,
                "gail": SMALL | {"demo_path": "stored.demo", "use_vail": True},
            },
        ),
        "Shared": tiny(
            hyperparameters={"shared_critic": True},
            network_settings=NETWORK | {"vis_encode_type": "fully_connected"},
            reward_signals={
                "extrinsic": {},
                "curiosity": {"network_settings": SMALL["network_settings"] | {"vis_encode_type": "fully_connected"}},
            },
        ),
        "Sac": tiny("sac", network_settings=NETWORK, hyperparameters={"learning_rate": 0.01}),
        "Poca": tiny("poca", network_settings=NETWORK | MEMORY, self_play={"save_steps": 100}),
    },
    "environment_parameters": {
        "size": {
            "curriculum": [{"name": "First", "value": 1, "completion_criteria": LESSON}, {"name": "Second", "value": 2}]
        }
    },
}
GROUPS = {"continuous": 1, "branches": [2], "grouped": True}
PLAN = {
    "behaviors": {
        "Ppo?team=0": HYBRID,
        "Shared?team=0": {"shapes": [[[3, 4, 5], "png"], [2]], "continuous": 1, "branches": [2]},
        "Sac?team=0": HYBRID,
        "Poca?team=0": GROUPS,
        "Poca?team=1": GROUPS,
    }
}


def peer_learn(venv, config, *flags, plan=None):
    done = subprocess.run([*peer_command(venv), *arguments(config, flags, plan)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def make_fixture(venv):
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_noise_demo("stored.demo", HYBRID)
        peer_learn(venv, CONFIG, plan=PLAN)
        run = Path("results/ppo")
        for unwanted in (*run.glob("*/*-*.pt"), *run.glob("*/*.onnx"), *run.glob("run_logs/timers.json")):
            unwanted.unlink()
        for events in run.glob("*/events.out.*"):
            # Its name holds this machine's. Only SAC's curves are needed.
            events.rename(
                events.with_name("events.out.tfevents.1700000000.peer")
            ) if events.parent.name == "Sac" else events.unlink()
        settings = run / "configuration.yaml"
        settings.write_text(settings.read_text().replace(f"{Path().resolve()}{os.sep}", ""))
        Path("plan.json").write_text(json.dumps(PLAN))
        shutil.rmtree(FOLDER, ignore_errors=True)
        shutil.copytree(".", FOLDER, ignore=shutil.ignore_patterns("odd game*", "pids", "config.yaml", "plan.json"))


if __name__ == "__main__":
    make_fixture(sys.argv[1])
