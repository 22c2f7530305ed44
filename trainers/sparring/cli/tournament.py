"""Play models against each other on both sides, and rate them."""

import argparse
import json
from typing import Any

import numpy as np

from sparring.base.errors import SparringError
from sparring.base.terminal import as_table, say
from sparring.cli.arguments import positive
from sparring.cli.playing import add_game_arguments, locate_with_checkpoint, set_up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = "A run, RUN:best, RUN:STEP, a .pt or .onnx file, or `random`. The game is that of the first which has one."
    add("players", nargs="+", metavar="PLAYER", help=text)
    add("--episodes", type=positive, default=100, metavar="N", help="Agents' episodes for each pair, on each side.")
    add("--deterministic", action="store_true", help="Take the most likely actions, and do not sample.")
    add("--json", action="store_true", help="Print the figures as JSON.")
    add_game_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    names = list(dict.fromkeys(arguments.players))
    if len(names) < 2:
        raise SparringError("A tournament needs two different players. Add an earlier checkpoint, or `random`.")
    places = [locate_with_checkpoint(name, arguments) for name in names]
    setups = [set_up(path, arguments, which) for path, which in places]
    from sparring.tools.experiments.tournament import both_sides, play_all, rating_intervals, ratings

    host = next((each for each in setups if each.settings.env_settings.env_path), setups[0])
    with host.games() as games:
        players = {name: setup.models for name, setup in zip(names, setups, strict=True)}
        results = play_all(games, players, arguments.episodes, arguments.deterministic)
    rated, intervals = ratings(results), rating_intervals(results, np.random.default_rng(host.seed))
    totals = both_sides(results).tolist()
    table = {
        names[one]: {
            "rating": rated[one],
            "interval_95": intervals[one].tolist(),
            "against": {
                name: dict(zip(("wins", "draws", "losses"), each, strict=True))
                for name, each in zip(names, totals[one], strict=True)
                if name != names[one]
            },
        }
        for one in np.argsort(-rated)
    }
    say(json.dumps({"ranking": list(table), "players": table}, indent=2) if arguments.json else _describe(table))


def _describe(table: dict[str, Any]) -> str:
    rows = [
        (
            *(rank, name, f"{each['rating']:.0f}", "{:.0f} to {:.0f}".format(*each["interval_95"])),
            *("{wins}-{draws}-{losses}".format(**each["against"][other]) if other != name else "" for other in table),
        )
        for rank, (name, each) in enumerate(table.items(), start=1)
    ]
    heading = "", "Player", "Rating", "95% interval", *(f"Against {rank}" for rank in range(1, len(table) + 1))
    return f"{as_table(heading, rows)}\nMatches are won-drawn-lost, on both sides together."
