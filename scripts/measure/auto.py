"""Measures `trainer_type: auto` against Unity's example PPO and SAC settings, and prints the table of the docs.

    python -m scripts.measure.auto [TASK ...] [--trainers auto ppo sac] [--seeds 1 2 3] [--plot FILE]

Each run has ten agents and one core. It is appended to auto_results.jsonl, and is not repeated while it is there, so
the measurement can be interrupted, or shared between processes. A score is the best mean of 50 episodes in a row.
`auto` runs at its lowest replay ratio, so that the results hold on any machine. See standard_tasks.py for what to
install. A practice game as TASK compares the steps to its target with those of its tuned file in config/.
"""

import argparse
import json
import math
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scripts.measure import learning as comparison
from support.side_by_side import SPARRING

RESULTS = Path(__file__).with_name("auto_results.jsonl")
WINDOW = 50


def example(trainer, numbers, layers, gamma, horizon, max_steps):
    network = {"hidden_units": layers[0], "num_layers": layers[1], "normalize": layers[2]}
    return {
        "trainer_type": trainer,
        "hyperparameters": numbers,
        "network_settings": network | {"vis_encode_type": "fully_connected"},  # `simple` needs 20 x 20 pixels.
        "reward_signals": {"extrinsic": {"gamma": gamma}},
        "time_horizon": horizon,
        "max_steps": max_steps,
    }


# The numbers of Unity's examples. What is not given is the default there too.
LARGE, SMALL = (512, 3, True), (256, 2, False)
CRAWLER = {
    "ppo": example("ppo", {"batch_size": 2048, "buffer_size": 20_480}, LARGE, 0.995, 1000, 10_000_000),
    "sac": example(
        "sac", {"batch_size": 256, "buffer_size": 500_000, "steps_per_update": 20}, LARGE, 0.995, 1000, 5_000_000
    ),
}
PUSH_BLOCK = {
    "ppo": example("ppo", {"batch_size": 128, "buffer_size": 2048, "beta": 0.01}, SMALL, 0.99, 64, 2_000_000),
    "sac": example("sac", {"steps_per_update": 10, "init_entcoef": 0.05}, SMALL, 0.99, 64, 2_000_000),
}
AUTO = {"trainer_type": "auto", "hyperparameters": {"steps_per_update": 8}}


class Task(NamedTuple):
    target: float | None
    steps: int
    baselines: dict
    more_steps: dict
    """How many times `steps` each baseline gets."""


TASKS = {
    "Walker2d": Task(2500, 150_000, CRAWLER, {"ppo": 10, "sac": 3}),
    "Ant": Task(2500, 300_000, CRAWLER, {"ppo": 10, "sac": 3}),
    "LunarLander": Task(200, 150_000, PUSH_BLOCK, {"ppo": 5, "sac": 3}),
    "Breakout": Task(None, 200_000, PUSH_BLOCK, {"ppo": 5, "sac": 3}),
    "DoorKey": Task(0.9, 200_000, PUSH_BLOCK, {"ppo": 1, "sac": 1}),
}
PRACTICE_GAMES = [case for case in comparison.CASES if "/" not in case]


def running_means(episodes):
    """Returns the step at which each window of 50 episodes ended, and its mean return."""
    steps, returns = np.reshape(episodes, (-1, 2)).T
    totals = np.cumsum([0, *returns])
    return steps[WINDOW - 1 :], (totals[WINDOW:] - totals[:-WINDOW]) / WINDOW


def train(name, settings, budget, seed):
    """Trains in this process, which must be fresh, and returns the run's figures."""
    import sparring
    from scripts.measure.standard_tasks import Recorded

    started = time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        sparring.train(
            {"default_settings": settings | {"summary_freq": 1000}},
            env=f"gym:scripts.measure.standard_tasks:Sparring/{name}",
            num_envs=10,
            seed=seed,
            results_dir=scratch,
            callbacks=lambda _: Recorded.steps < budget,
            quiet=True,
        )
    steps, means = running_means([each for each in Recorded.episodes if each[0] <= budget])
    reached = steps[means >= (TASKS[name].target or math.inf)]
    shown = np.unique(steps.searchsorted(np.geomspace(5000, budget, 40), "right").clip(1) - 1)
    return {
        "steps": budget,
        "score": round(means.max(), 3),
        "reached_at": int(reached[0]) if len(reached) else None,
        "cpu_seconds": round(time.process_time() - started),
        "curve": [[int(steps[i]), float(f"{means[i]:.4g}")] for i in shown],
    }


def kept_runs(results, name, trainer):
    runs = map(json.loads, results.read_text().splitlines()) if results.exists() else ()
    return [run for run in runs if (run["task"], run["trainer"]) == (name, trainer)]


def play_practice_game(game, trainer, seed):
    """`auto` keeps only what the game needs of the tuned file: that it has memory, or self-play."""
    config = comparison.read_config(game)
    if trainer == "auto":
        tuned = config["behaviors"][game]
        block = {"trainer_type": "auto", "max_steps": 2 * tuned["max_steps"]}
        block |= {"self_play": {}} if "self_play" in tuned else {}
        block |= {"network_settings": {"memory": {}}} if "memory" in tuned["network_settings"] else {}
        config = {"behaviors": {game: block}}
    (run,) = comparison.steps_to_target(SPARRING, game, config, comparison.target_of(game), [seed])
    return {"reached_at": run["steps"]}


def measure(results, name, trainer, seed, most_steps):
    if any(run["seed"] == seed for run in kept_runs(results, name, trainer)):
        return
    if task := TASKS.get(name):
        settings, budget = task.baselines.get(trainer, AUTO), task.steps * task.more_steps.get(trainer, 1)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            figures = pool.apply(train, (name, settings, min(budget, most_steps), seed))
    else:
        figures = play_practice_game(name, trainer, seed)
    with results.open("a") as file:
        print(json.dumps({"task": name, "trainer": trainer, "seed": seed} | figures), file=file)


def describe(results, name):
    if not (task := TASKS.get(name)):
        steps = {who: [run["reached_at"] for run in kept_runs(results, name, who)] for who in ("auto", "tuned")}
        return f"{name}: steps to the target, by seed: {steps}"
    parts = []
    if runs := kept_runs(results, name, "auto"):
        scores = [run["score"] for run in runs]
        reached = statistics.median(run["reached_at"] or math.inf for run in runs)
        parts.append(
            f"auto {statistics.median(scores):g} in {min(run['steps'] for run in runs):,} steps (seeds: {scores})"
        )
        parts += [f"reaches {task.target} at {reached:,.0f}"] if task.target else []
    for trainer in task.baselines:
        parts += [f"{trainer} {run['score']:g} in {run['steps']:,}" for run in kept_runs(results, name, trainer)]
    return f"{name}: {', '.join(parts)}"


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure((3 * len(TASKS), 2.8), layout="constrained")
    for axes, (name, task) in zip(figure.subplots(1, len(TASKS)), TASKS.items(), strict=True):
        for trainer, colour in (("auto", "C0"), ("ppo", "C1"), ("sac", "C2")):
            for index, run in enumerate(kept_runs(results, name, trainer)):
                axes.semilogx(*zip(*run["curve"], strict=True), colour, label=None if index else trainer)
        if task.target:
            axes.axhline(task.target, color="grey", linestyle=":")
        axes.set(title=name, xlabel="agent steps")
        axes.tick_params("x", which="minor", labelbottom=False)
    figure.axes[0].set_ylabel(f"mean return of {WINDOW} episodes")
    figure.axes[0].legend()
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    names, trainers = [*TASKS, *PRACTICE_GAMES], ["auto", "ppo", "sac", "tuned"]
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"any of {', '.join(names)} (default: all)")
    parser.add_argument("--trainers", nargs="*", default=trainers, choices=trainers)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3], help="ppo and sac have only seed 1")
    parser.add_argument("--steps", type=int, default=10**9, help="end each run sooner, which can only lower its score")
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="FILE")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the curves")
    options = parser.parse_args()
    if unknown := set(options.tasks) - set(names):
        parser.error(f"unknown task {unknown.pop()!r}; choose from {', '.join(names)}")
    for name in options.tasks or names:
        for trainer in ("auto", "ppo", "sac") if name in TASKS else ("auto", "tuned"):
            for seed in ([1] if trainer in ("ppo", "sac") else options.seeds) if trainer in options.trainers else ():
                measure(options.results, name, trainer, seed, options.steps)
        print(describe(options.results, name), flush=True)
    if options.plot:
        plot(options.results, options.plot)


if __name__ == "__main__":
    main()
