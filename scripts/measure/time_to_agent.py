"""Measures the wall-clock time until Walker2d scores 2,000, when it runs as a Unity build of 1,000 steps a second.

    python -m scripts.measure.time_to_agent [--peer VENV] [--seeds 1 2 3]

Sparring has `trainer_type: auto` and nothing else, as with `learn --auto`. ML-Agents 1.1.0, the peer, has Unity's
settings for Crawler, and is stopped once it has had ten times Sparring's median. Times run from the command's start
until the game's last 50 episodes average 2,000. It needs `gymnasium[mujoco]`. Run nothing else meanwhile.
"""

import argparse
import statistics

from scripts.measure.auto import CRAWLER
from support.side_by_side import SPARRING, peer_command, train

TARGET = 2000
GAME = ["--game", "gym:Walker2d-v4", "--agents", 10, "--pace", 1000, "--quit-at-return", TARGET]


def measure(who, command, block, seed, timeout):
    (report,), _ = train(command, {"behaviors": {"Walker2d-v4": block}}, [*GAME, "--quit-at-seconds", timeout], seed)
    seconds = report["start_up_seconds"] + report["seconds"]
    outcome = "reached" if report["recent_return"] >= TARGET else "was stopped at"
    print(f"{who}, seed {seed}: {outcome} {report['recent_return']:,.0f} after {seconds:.0f} s", end=" ")
    print(f"and {report['steps']:,} steps", flush=True)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer", metavar="VENV", help="the virtual environment of ML-Agents 1.1.0")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3], help="the peer has only the first")
    options = parser.parse_args()
    ours = statistics.median(measure("Sparring", SPARRING, {"trainer_type": "auto"}, s, 1200) for s in options.seeds)
    if options.peer:
        measure("ML-Agents", peer_command(options.peer), CRAWLER["ppo"], options.seeds[0], 10 * ours)


if __name__ == "__main__":
    main()
