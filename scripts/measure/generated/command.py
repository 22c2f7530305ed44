"""Trains `auto` on generated games, and scores each exported model from 0 (random play) to 1 (the optimum).

With --judging, the games also collapse, get harder, have rivals or groups, and are resumed. The score is then 1 less
what the shipped model lacks of the run's best checkpoint.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import threading
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

MARK, JUDGING_MARK = 0.9, 0.95


def seed_list(text: str) -> list[int]:
    """Reads seeds and ranges, such as 0:30 or 4,7,20:25. A range leaves out its end."""
    seeds: list[int] = []
    for part in text.split(","):
        first, colon, end = part.partition(":")
        seeds += range(int(first), int(end) if colon else int(first) + 1)
    if not seeds or min(seeds) < 0:
        raise ValueError(text)
    return seeds


def row(record: dict[str, Any]) -> str:
    score = "failed" if record["score"] is None else f"{record['score']:.2f}"
    line = f"{record['seed']:>5} {score:>6} {record['steps']:>6} {record['cpu_seconds']:>6}  {record['description']}"
    return "\n".join([line, *record.get("error", "").splitlines()[-3:]])


def summary(records: list[dict[str, Any]], mark: float = MARK) -> str:
    scores = {each["seed"]: each["score"] for each in records if each["score"] is not None}
    lines = [f"{sum(score >= mark for score in scores.values())} of {len(records)} reach {mark}."]
    if scores:
        worst = min(scores, key=scores.__getitem__)
        lines.append(f"The mean is {statistics.mean(scores.values()):.2f}.")
        lines.append(f"The lowest is {scores[worst]:.2f}, on seed {worst}.")
    if stated := [each["agrees"] for each in records if "agrees" in each]:
        lines.append(f"{len(stated)} state a score, and {sum(stated)} of those agree with play.")
    if failed := [each["seed"] for each in records if each["score"] is None]:
        lines.append(f"Training failed on seeds {failed}.")
    return " ".join(
        [*lines, f"A game took {statistics.mean(each['cpu_seconds'] for each in records):.1f} CPU seconds."]
    )


def end_with_parent() -> None:
    """Makes a worker end when the command does. A signal would end only its present run."""

    def wait() -> None:
        multiprocessing.parent_process().join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.measure.generated", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=seed_list, required=True, help="Such as 0:30 or 4,7,20:25. Develop on those below 1000.")
    add("--jobs", type=int, default=1, help="Games to train at once.")
    add("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help="As for learn.")
    add("--out", type=Path, metavar="FILE.jsonl", help="Append a line for each game as it ends.")
    add("--judging", action="store_true", help="Measure the choice of the best model.")
    arguments = parser.parse_args()
    from scripts.measure.generated import judging, training

    measure = judging.measure if arguments.judging else training.measure
    records = []
    print(" seed  score  steps  CPU s  game", flush=True)
    pool = ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn"), end_with_parent)
    try:
        for job in as_completed([pool.submit(measure, seed, arguments.set) for seed in dict.fromkeys(arguments.seeds)]):
            records.append(job.result())
            print(row(records[-1]), flush=True)
            if arguments.out:
                with arguments.out.open("a", encoding="utf-8") as file:
                    print(json.dumps(records[-1]), file=file)
    finally:
        pool.shutdown(cancel_futures=True)
    print(summary(records, JUDGING_MARK if arguments.judging else MARK))
    raise SystemExit(any(each["score"] is None for each in records))
