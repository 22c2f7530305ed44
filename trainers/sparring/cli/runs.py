"""List the runs, with their state, steps, best score, and the settings in which they differ."""

import argparse
import json
from pathlib import Path
from typing import Any

from sparring.base.stored_run import find_run, matching_runs, run_ids
from sparring.base.terminal import as_table, say
from sparring.cli.arguments import add_results_dir

_MOST_SETTINGS = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_ids", nargs="*", metavar="RUN_ID", help="Only these. `*` stands for any letters.")
    parser.add_argument("--json", action="store_true", help="Print them as JSON, with every setting that differs.")
    add_results_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    results = Path(arguments.results_dir).expanduser()
    names = [name for each in arguments.run_ids for name in matching_runs(results, each)] or run_ids(results)
    folders = {name: find_run(results, name, "sparring runs") for name in names}
    from sparring.tools.experiments.records import differences, stored_settings, summarize

    differing = differences([stored_settings(folder) for folder in folders.values()])
    runs: dict[str, dict[str, Any]] = {
        name: summarize(folder) | {"settings": own}
        for (name, folder), own in zip(folders.items(), differing, strict=True)
    }
    if arguments.json:
        say(json.dumps(runs, indent=2, default=str))
        return
    rows = []
    for name, each in runs.items():
        shown = [f"{key}={value}" for key, value in each["settings"].items()]
        settings = " ".join(shown[:_MOST_SETTINGS]) + f" and {len(shown) - _MOST_SETTINGS} more" * (
            len(shown) > _MOST_SETTINGS
        )
        state = each["state"] + f", {each['seeds']} seeds" * (each["seeds"] > 1)
        for behavior, figures in each["behaviors"].items() or [("", {"steps": 0, "best_score": None})]:
            score = "" if figures["best_score"] is None else f"{figures['best_score']:.3f}"
            rows.append((name, state, behavior, f"{figures['steps']:,}" if behavior else "", score, settings))
            name = state = settings = ""
    heading = "Run", "State", "Behavior", "Steps", "Best score", "Differs in"
    say(as_table(heading, rows) if rows else f"{results} has no runs. Train one, or give --results-dir.")
