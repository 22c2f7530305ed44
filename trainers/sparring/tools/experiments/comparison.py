"""Compares experiments by their seeds' learning curves."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparring.base.terminal import as_table
from sparring.stats.intervals import interval_95, surely_higher
from sparring.tools.experiments.records import ScoreCurve

ERROR_RATE = 0.02
"""Of each of the two tests. Together they stay under 5%, with room for scores that are not normal."""
_FINAL_SHARE = 0.1


def final_score(curve: ScoreCurve) -> float:
    """Returns the mean score over the last tenth of a run's steps."""
    return float(curve.scores[curve.steps >= (1 - _FINAL_SHARE) * curve.steps[-1]].mean())


def mean_score(curve: ScoreCurve, first: float, last: float) -> float:
    """Returns the mean height of a curve between two steps. One that ends sooner keeps its last score."""
    return float(np.interp(np.linspace(first, last, 200), curve.steps, curve.scores).mean())


def compare(experiments: Mapping[str, Sequence[ScoreCurve]], target: float | None = None) -> dict[str, Any]:
    """Returns each experiment's figures over its seeds, and under `better` the one that surely beats all others.

    One beats another if its final score is higher. It also does if that is not surely lower, and it learns sooner: its
    mean score is higher over the steps that all have played.
    """
    finals = {name: [final_score(curve) for curve in curves] for name, curves in experiments.items()}
    every = [curve for curves in experiments.values() for curve in curves]
    if target is None:  # One that the weakest can reach too.
        first = min(curve.scores[0] for curve in every)
        lowest = min(map(statistics.fmean, finals.values()))
        target = float(first + 0.9 * (lowest - first))
    span = max(curve.steps[0] for curve in every), min(curve.steps[-1] for curve in every)
    means = {name: [mean_score(curve, min(span), span[1]) for curve in curves] for name, curves in experiments.items()}
    rate = ERROR_RATE / max(len(experiments) - 1, 1)
    better = by = None
    for name in experiments:
        others = [other for other in experiments if other != name]
        higher = [surely_higher(finals[name], finals[other], rate) for other in others]
        sooner = [
            surely_higher(means[name], means[other], rate) and not surely_higher(finals[other], finals[name], rate)
            for other in others
        ]
        if others and all(map(max, higher, sooner)):
            better = name
            by = "final_score" if all(higher) else "learning_speed"
    figures = {name: _figures(curves, finals[name], means[name], target) for name, curves in experiments.items()}
    return {"better": better, "by": by, "target": target, "runs": figures}


def _figures(curves: Sequence[ScoreCurve], finals: list[float], means: list[float], target: float) -> dict[str, Any]:
    """Returns an experiment's scores, how many seeds reached `target`, and the steps and seconds that those took."""
    reached = [(curve, np.argmax(curve.scores >= target)) for curve in curves if curve.scores.max() >= target]
    return {
        "seeds": len(curves),
        "steps": _summary([float(curve.steps[-1]) for curve in curves]),
        "final_score": _summary(finals),
        "mean_score": _summary(means),
        "reached": len(reached),
        "steps_to_target": _summary([float(curve.steps[at]) for curve, at in reached]),
        "seconds_to_target": _summary([float(curve.seconds[at]) for curve, at in reached]),
    }


def _summary(samples: list[float]) -> dict[str, Any] | None:
    if not samples:
        return None
    return {"mean": statistics.fmean(samples), "interval_95": interval_95(samples), "values": samples}


def describe(result: Mapping[str, Any]) -> str:
    """Returns what `compare` has found as a table, with its verdict."""

    def cell(summary: Mapping[str, Any] | None, form: str, least: float = 0) -> str:
        if not summary:
            return "never"
        low, high = summary["interval_95"] or (None, None)
        return f"{summary['mean']:{form}}" + ("" if low is None else f" ({max(low, least):{form}} to {high:{form}})")

    runs = result["runs"]
    rows = []
    for name, each in runs.items():
        final = cell(each["final_score"], ".3f", -np.inf)
        reached = f"{each['reached']} of {each['seeds']}"
        costs = cell(each["steps_to_target"], ",.0f"), cell(each["seconds_to_target"], ",.0f")
        rows.append((name, each["seeds"], f"{each['steps']['mean']:,.0f}", final, reached, *costs))
    reach = f"Reach {result['target']:.3g}"
    heading = "Run", "Seeds", "Steps", "Final score", reach, "Steps to that", "Seconds to that"
    lines = [as_table(heading, rows), "In brackets are 95% intervals over the seeds."]
    lengths = [steps for each in runs.values() for steps in each["steps"]["values"]]
    if max(lengths) > 1.1 * min(lengths):
        lines.append("The runs or their seeds differ in length, and each final score is taken at its own end.")
    if result["by"] == "final_score":
        lines.append(f"{result['better']} is better: its final score is higher.")
    elif result["better"]:
        lines.append(f"{result['better']} is better: it learns sooner. The seeds cannot tell all final scores apart.")
    elif len(runs) > 1:
        few = min(each["seeds"] for each in runs.values()) < 3
        advice = "Train at least 3 of each, with --seeds." if few else "More seeds may."
        lines.append(f"The seeds cannot tell which is better. {advice}")
    return "\n".join(lines)
