"""Checks that Sparring learns as well as ML-Agents 1.1.0, the peer, with the same YAML.

    python -m scripts.measure.learning [CASE ...] [--peer VENV] [--seeds N]

The player counts the steps until its last 50 episodes average 90% of the way from random play to the best
return. Over three seeds, Sparring's median may be at most 1.25 times the peer's. The peer's results are
kept in peer_results.json, and it is run only for seeds that it lacks, or if a YAML or target has changed.
"""

import argparse
import hashlib
import json
import math
import statistics
import sys

from support.samples import ROOT
from support.side_by_side import SPARRING, peer_command
from support.targets import read_config, steps_to_target, target_of

PEER_RESULTS = ROOT / "scripts/measure/peer_results.json"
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
            sys.exit(f"The peer has too few results for {case} as it is now. Run it again with --peer VENV.")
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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--peer", metavar="VENV", help="the virtual environment of ML-Agents 1.1.0")
    parser.add_argument("--peer-only", action="store_true", help="only bring the peer's results up to date")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="use seeds 1 to N (default: 3)")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()!r}; choose from {', '.join(CASES)}")
    passed = True
    for case in options.cases or CASES:
        target = target_of(game_of(case))
        theirs = peer_runs(case, target, options.seeds, options.peer)
        line = f"{case}: target {target}, peer {[run['steps'] for run in theirs]}"
        if not options.peer_only:
            ours = steps_to_target(SPARRING, game_of(case), read_config(case), target, range(1, options.seeds + 1))
            passed &= learns_as_well(ours, theirs)
            line += f", Sparring {[run['steps'] for run in ours]}"
            line += f", ratio of medians {median_steps(ours) / median_steps(theirs):.2f}"
            line += ", holds" if learns_as_well(ours, theirs) else ", FAILS"
        print(line, flush=True)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
