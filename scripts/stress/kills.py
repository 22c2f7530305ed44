"""Kills training at random instants, and checks that every resume works and that no game is left running.

    python -m scripts.stress.kills [--kills 100] [--seed 0]

Checkpoints come so often here that kills fall inside saves too. It says how many did.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml

from support import warm
from support.samples import ROOT
from support.side_by_side import SPARRING, free_ports, is_alive

# A file in config/, its game, and the number of copies.
CASES = [("Rover", "Rover", 2), ("sac/Balance", "Balance", 1), ("auto", "Fetch", 1), ("Duel", "Duel", 1)]


def write_config(case, folder):
    config = yaml.safe_load((ROOT / "config" / f"{case}.yaml").read_text())
    for block in [config["default_settings"]] if "default_settings" in config else config["behaviors"].values():
        block |= {"max_steps": 10**9, "checkpoint_interval": 200, "summary_freq": 200, "keep_checkpoints": 2}
        if block["trainer_type"] == "sac":
            block["hyperparameters"]["save_replay_buffer"] = True
    (folder / "config.yaml").write_text(yaml.safe_dump(config))


def launch_and_kill(folder, game, copies, delay, after):
    """Kills `delay` seconds after the output shows `after`. Returns the output and the processes left behind."""
    flags = [
        "--env",
        f"practice:{game}",
        "--num-envs",
        copies,
        "--base-port",
        free_ports(copies),
        "--torch-device",
        "cpu",
    ]
    flags += ["--resume"] * (folder / "results" / "ppo").exists()
    with open(folder / "log", "w") as log:
        # A kill that is to fall in the start-up needs all of it.
        process = (warm.popen if after == "Exported" else subprocess.Popen)(
            [*SPARRING, "config.yaml", *map(str, flags)], cwd=folder, stdout=log, stderr=subprocess.STDOUT
        )
    deadline = time.monotonic() + 120
    while after not in (folder / "log").read_text() and process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.005)
    time.sleep(delay)
    if process.poll() is not None or time.monotonic() > deadline:
        process.poll() is None and process.kill()
        return (folder / "log").read_text() + "[ERROR] It ended or stalled by itself.", []
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    deadline = time.monotonic() + 10
    while any(map(is_alive, children)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return (folder / "log").read_text(), list(filter(is_alive, children))


def run(kills, seed):
    """Returns what went wrong."""
    chance, problems, mid_save = random.Random(seed), [], 0
    for index, (case, game, copies) in enumerate(CASES):
        with tempfile.TemporaryDirectory() as scratch:
            folder, saved = Path(scratch), {}
            write_config(case, folder)
            count = len(range(index, kills, len(CASES)))
            # One more launch shows that the last kill left a run that resumes too.
            for launch in range(count + 1):
                early = launch < count and chance.random() < 0.15
                when = (chance.uniform(0, 0.5), "The seed is") if early else (chance.uniform(0, 1), "Exported")
                text, left = launch_and_kill(folder, game, copies, *when)
                mid_save += launch < count and any(folder.rglob("*.partial"))
                resumed = {name: int(step) for name, step in re.findall(r"Resuming '(\w+)' from step (\d+)", text)}
                lost = not early and any(resumed.get(name, -1) < step for name, step in saved.items())
                if left or lost or re.search("ERROR|Traceback|damaged|cannot be read", text):
                    problems.append(f"{case}, launch {launch}: games left {left}, saved {saved}\n{text[-2000:]}")
                saved |= {name: int(step) for name, step in re.findall(r"Exported .*?(\w+)-(\d+)\.onnx", text)}
    print(f"{kills} kills, {mid_save} of them in the middle of writing a file: {len(problems)} problems.")
    return problems


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    sys.exit("\n\n".join(run(**vars(parser.parse_args()))) or 0)
