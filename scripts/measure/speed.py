"""Measures Sparring and ML-Agents 1.1.0, the peer, on the same practice player and the same YAML.

    python -m scripts.measure.speed [ROW ...] [--peer VENV] [--earlier FOLDER] [--runs 3] [--precision float32]

The speed is in agent steps per second, updates included. The player keeps the time, from its first action to its
last. The trainers take turns, and each figure is the median of the runs. Run nothing else meanwhile.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
from typing import NamedTuple

import torch

from sparring_envs.system import usable_cores
from support.samples import ROOT
from support.side_by_side import SPARRING, earlier_command, peer_command, train

REPLY_ONLY = [sys.executable, str(ROOT / "scripts/measure/reply_only.py")]


def block(trainer, numbers, layers, normalize, gamma, horizon, summary_freq, **more):
    return {
        "trainer_type": trainer,
        "hyperparameters": numbers,
        "network_settings": {"hidden_units": layers[0], "num_layers": layers[1], "normalize": normalize},
        "reward_signals": {"extrinsic": {"gamma": gamma}},
        "time_horizon": horizon,
        "summary_freq": summary_freq,
        "max_steps": 5_000_000,
        **more,
    }


def ball(batch=64, buffer=12_000, horizon=1000):
    numbers = {"batch_size": batch, "buffer_size": buffer, "beta": 0.001, "lambd": 0.99}
    return block("ppo", numbers, (128, 2), True, 0.99, horizon, 12_000)


# The numbers of Unity's examples. What is not given is the default there too.
LARGE = {"batch_size": 2048, "buffer_size": 20_480}
WALKER = block("ppo", LARGE, (256, 3), True, 0.995, 1000, 30_000)
GRID = block("ppo", {"batch_size": 32, "buffer_size": 256}, (128, 1), False, 0.9, 5, 20_000)
SAC = {"batch_size": 64, "buffer_size": 200_000, "steps_per_update": 10, "init_entcoef": 0.5}
BALL_SAC = block("sac", SAC, (64, 2), True, 0.99, 1000, 12_000)
PLAY = {"save_steps": 50_000, "team_change": 200_000}
SOCCER = block(
    "poca", LARGE | {"learning_rate_schedule": "constant"}, (512, 2), False, 0.99, 1000, 10_000, self_play=PLAY
)


class Row(NamedTuple):
    game: str
    agents: int
    settings: dict
    steps: int
    """Just past the third update, or SoccerTwos' second."""
    games: int = 1
    sleep: int = 0
    with_peer: bool = True
    busy: bool = False
    """With one spinning process for each core, as when a real game keeps the machine busy."""


ROWS = {
    "3DBall": Row("Balance", 12, ball(), 38_500),
    "3DBall-512": Row("Balance", 512, ball(2048, 40_960, 64), 145_000),
    "Walker": Row("Puppet", 10, WALKER, 64_000),
    "GridWorld": Row("Grid", 9, GRID, 6000),
    "SAC-3DBall": Row("Balance", 12, BALL_SAC, 10_000),
    "SoccerTwos": Row("Scrum", 32, SOCCER, 88_000),
    **{f"slow-{games}": Row("Balance", 12, ball(), 38_500 + 500 * games, games, sleep=20) for games in (1, 4, 8)},
    "slow-threaded": Row("Balance", 12, ball() | {"threaded": True}, 39_000, sleep=20, with_peer=False),
    "slow-threaded-SAC": Row("Balance", 12, BALL_SAC | {"threaded": True}, 10_000, sleep=20, with_peer=False),
    "GridWorld-busy": Row("Grid", 9, GRID, 6000, with_peer=False, busy=True),
    "scale-512": Row("Balance", 512, ball(2048, 40_960, 64), 1_400_000, with_peer=False),
    "scale-5120": Row("Balance", 5120, ball(2048, 40_960, 64), 1_400_000, with_peer=False),
    "scale-512-buffer": Row("Balance", 512, ball(2048, 409_600, 64), 1_400_000, with_peer=False),
    "scale-5120-buffer": Row("Balance", 5120, ball(2048, 409_600, 64), 1_400_000, with_peer=False),
}


def gradient_steps(run):
    """Read from the optimizer in either trainer's checkpoint, to show that both did the same work."""
    for path in run.glob("*/checkpoint.pt"):
        saved = torch.load(path, weights_only=True)
        if "learned" in saved:
            return {
                "gradient_steps": max(int(each) for key, each in saved["learned"].items() if key.endswith(".steps"))
            }
        optimizer = saved.get("Optimizer:value_optimizer") or saved["Optimizer:adam"]
        return {"gradient_steps": max(int(each["step"]) for each in optimizer["state"].values())}
    return {"gradient_steps": 0}


@contextlib.contextmanager
def spinning(count):
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        yield


def measure(trainer, row, seed):
    arguments = [
        "--game",
        row.game,
        "--agents",
        row.agents,
        "--sleep",
        row.sleep,
        "--quit-at-steps",
        row.steps // row.games,
    ]
    config = {"behaviors": {row.game: row.settings}}
    with spinning(usable_cores() if row.busy else 0):
        reports, peak = train(trainer, config, arguments, seed, row.games, inspect=gradient_steps)
    first = min(report["first_action_at"] for report in reports)
    seconds = max(report["first_action_at"] + report["seconds"] for report in reports) - first
    return {
        "steps/s": sum(report["steps"] for report in reports) / seconds,
        "peak MB": peak / 1e6,
        "start-up s": min(report["start_up_seconds"] for report in reports),
        "% asleep": 100 * sum(each["seconds_asleep"] for each in reports) / sum(each["seconds"] for each in reports),
        "gradient steps": reports[0]["gradient_steps"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--peer", metavar="VENV", help="the virtual environment of ML-Agents 1.1.0")
    parser.add_argument("--earlier", metavar="FOLDER", help="a checkout of another release")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--precision", default="auto", help="Sparring's flag of that name")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"unknown row {unknown.pop()!r}; choose from {', '.join(ROWS)}")
    for name in options.rows or ROWS:
        row, trainers = ROWS[name], {"Sparring": [*SPARRING, "--precision", options.precision]}
        if options.earlier:
            trainers["Earlier"] = [*earlier_command(options.earlier), "--precision", options.precision]
        if options.peer and row.with_peer:
            trainers["ML-Agents"] = peer_command(options.peer)
        runs = [{who: measure(command, row, seed) for who, command in trainers.items()} for seed in range(options.runs)]
        medians = {
            who: {key: statistics.median(run[who][key] for run in runs) for key in runs[0][who]} for who in trainers
        }
        for who, figures in medians.items():
            speeds = ", ".join(f"{run[who]['steps/s']:,.0f}" for run in runs)
            print(
                f"{name}, {who}: {', '.join(f'{value:,.1f} {key}' for key, value in figures.items())} (runs: {speeds})"
            )
        if "Earlier" in medians:
            print(f"{name}: {medians['Sparring']['steps/s'] / medians['Earlier']['steps/s']:.2f} times as fast.")
        if "ML-Agents" in medians:
            limit = measure(REPLY_ONLY, row._replace(steps=row.steps // (8 if row.sleep else 1)), 0)["steps/s"]
            ratio = medians["Sparring"]["steps/s"] / medians["ML-Agents"]["steps/s"]
            print(f"{name}: {ratio:.2f} times the peer. A server that only replies reaches {limit:,.0f} steps/s.")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
