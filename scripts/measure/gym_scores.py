"""Trains the files in config/gym with seeds 1 to 3, and scores each last policy over 100 deterministic episodes.

    python -m scripts.measure.gym_scores [CartPole] [Pendulum] [Hopper]

Hopper needs: pip install "gymnasium[mujoco]"
"""

import json
import statistics
import subprocess
import sys
import tempfile

import sparring
from support.samples import ROOT

MARKS = {"CartPole": 475, "Pendulum": -180, "Hopper": 2000}


def score(task, seed):
    with tempfile.TemporaryDirectory() as scratch:
        run = sparring.train(ROOT / "config" / "gym" / f"{task}.yaml", seed=seed, results_dir=scratch, quiet=True)
        # The episodes have another seed than any that was trained on.
        flags = ["--deterministic", "--episodes", "100", "--seed", str(1000 + seed), "--json"]
        command = [sys.executable, "-c", "from sparring.cli.tools import main; main()", "eval", run.folder, *flags]
        (figures,) = json.loads(subprocess.check_output(command))["behaviors"].values()
    print(f"{task}, seed {seed}: {figures['mean']:.1f}", flush=True)
    return figures["mean"]


def main(tasks):
    if not set(tasks) <= set(MARKS):
        sys.exit(__doc__)
    means = {task: statistics.fmean(score(task, seed) for seed in (1, 2, 3)) for task in tasks or MARKS}
    for task, mean in means.items():
        print(f"{task}: {mean:.1f} against a mark of {MARKS[task]}")
    sys.exit(any(mean < MARKS[task] for task, mean in means.items()))


if __name__ == "__main__":
    main(sys.argv[1:])
