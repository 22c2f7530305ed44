"""The steps that ML-Agents 1.1.0, the peer, takes to learn the practice games, which the slow tests hold Sparring to.

As a script, given the peer's virtual environment, it runs the cases whose YAML or target has changed.
"""

import hashlib
import json
import math
import statistics
import sys

from support.samples import ROOT
from support.side_by_side import peer_command
from support.targets import read_config, steps_to_target, target_of

PEER_RESULTS = ROOT / "tests" / "data" / "peer_steps.json"
ALLOWED_RATIO = 1.25

# A case is a file in config/, named after its game.
CASES = [
    "Balance",
    "Fetch",
    "Rover",
    "sac/Balance",
    "sac/Fetch",
    "sac/Rover",
    "Grid",
    "Corridor",
    "Seek",
    "Doubles",
    "Gate",
]


def game_of(case):
    return case.rpartition("/")[2]


def peer_runs(case, target, seeds=3, venv=None):
    config = read_config(case)
    fingerprint = hashlib.sha256(json.dumps([config, target], sort_keys=True).encode()).hexdigest()[:12]
    kept = read_peer_results().get(case, {})
    runs = kept["runs"] if kept.get("fingerprint") == fingerprint else []
    if missing := range(len(runs) + 1, seeds + 1):
        if not venv:
            sys.exit(
                f"The peer has too few results for {case} as it is now. Run: python tests/support/peer_steps.py VENV"
            )
        runs += steps_to_target(peer_command(venv), game_of(case), config, target, missing)
        kept = {"fingerprint": fingerprint, "target": target, "runs": runs}
        PEER_RESULTS.write_text(json.dumps(read_peer_results() | {case: kept}, indent=2) + "\n")
    return runs[:seeds]


def read_peer_results():
    return json.loads(PEER_RESULTS.read_text()) if PEER_RESULTS.exists() else {}


def median_steps(runs):
    return statistics.median(run["steps"] or math.inf for run in runs)


def learns_as_well(ours, theirs):
    """Where the peer never gets there, Sparring still must, within the same `max_steps`."""
    return median_steps(ours) < math.inf and median_steps(ours) <= ALLOWED_RATIO * median_steps(theirs)


if __name__ == "__main__":
    for each in CASES:
        seeds = len(read_peer_results().get(each, {}).get("runs", range(3)))
        print(each, peer_runs(each, target_of(game_of(each)), seeds, sys.argv[1]), flush=True)
