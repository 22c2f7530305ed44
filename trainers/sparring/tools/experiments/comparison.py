"""Compares experiments by their seeds' learning curves."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparring.base.terminal import as_table
from sparring.stats.intervals import FEWEST_SEEDS, interval_95, surely_higher
from sparring.tools.experiments.records import ScoreCurve

ERROR_RATE = 0.02
"""The false positive rate of each of the two tests. Their sum is under 5%, with room for scores that are not normal."""
_FINAL_SHARE = 0.1


def final_score(curve: ScoreCurve) -> float:
    """Returns the mean score over the last tenth of a run's steps, in its last lesson."""
    is_late = curve.steps >= (1 - _FINAL_SHARE) * curve.steps[-1]
    return float(curve.scores[is_late & (curve.lessons == curve.lessons[-1])].mean())


def mean_score(curve: ScoreCurve, first: float, last: float) -> float:
    """Returns the mean height of a curve between two steps. One that ends sooner keeps its last score."""
    return float(np.interp(np.linspace(first, last, 200), curve.steps, curve.scores).mean())


def compare(experiments: Mapping[str, Sequence[ScoreCurve]], target: float | None = None) -> dict[str, Any]:
    """Returns each experiment's figures over its seeds, and under `better` the one that surely beats all others.

    One beats another if its final score is higher. It also does if that is not surely lower, and it learns sooner: its
    mean score is higher over the steps that all have played. A later lesson ranks above any score of an earlier one.
    """
    every = [curve for curves in experiments.values() for curve in curves]
    last = min(curve.steps[-1] for curve in every)
    first = max(curve.steps[0] for curve in every)
    span = min(first, last), last
    has_lessons = any(curve.lessons.any() for curve in every)
    ordered = {name: [each.ranked() if has_lessons else each for each in own] for name, own in experiments.items()}
    finals = {name: [final_score(curve) for curve in curves] for name, curves in ordered.items()}
    means = {name: [mean_score(curve, *span) for curve in curves] for name, curves in ordered.items()}
    goal = _goal(experiments, target)
    rate = ERROR_RATE / max(len(experiments) - 1, 1)
    better = by = None
    for name in experiments:
        others = [other for other in experiments if other != name]
        higher = [surely_higher(finals[name], finals[other], rate) for other in others]
        sooner = [
            surely_higher(means[name], means[other], rate) and not surely_higher(finals[other], finals[name], rate)
            for other in others
        ]
        if others and all(is_higher or is_sooner for is_higher, is_sooner in zip(higher, sooner, strict=True)):
            better = name
            by = "final_score" if all(higher) else "learning_speed"
    figures = {name: _figures(curves, span, goal) for name, curves in experiments.items()}
    return {"better": better, "by": by, "target": goal[1], "target_lesson": goal[0], "runs": figures}


def _goal(experiments: Mapping[str, Sequence[ScoreCurve]], target: float | None) -> tuple[int, float]:
    """Returns the lesson and the score to reach: the user's in the latest lesson, or one that all can reach."""
    every = [curve for curves in experiments.values() for curve in curves]
    if target is not None:
        return int(max(curve.lessons[-1] for curve in every)), target
    lesson = int(min(curve.lessons[-1] for curve in every))
    first = min(curve.scores[np.argmax(curve.lessons >= lesson)] for curve in every)
    finals = [[final_score(each) for each in curves if each.lessons[-1] == lesson] for curves in experiments.values()]
    lowest = min(statistics.fmean(each) for each in finals if each)
    return lesson, float(first + 0.9 * (lowest - first))


def _figures(curves: Sequence[ScoreCurve], span: tuple[float, float], goal: tuple[int, float]) -> dict[str, Any]:
    """Returns an experiment's scores, how many seeds reached `goal`, and the steps and seconds that those took."""
    lesson, score = goal
    at_goal = [(each.lessons > lesson) | ((each.lessons == lesson) & (each.scores >= score)) for each in curves]
    reached = [(curve, each.argmax()) for curve, each in zip(curves, at_goal, strict=True) if each.any()]
    most_steps, most_seconds = np.max([(curve.steps[-1], curve.seconds[-1]) for curve in curves], axis=0).tolist()
    return {
        "seeds": len(curves),
        "steps": _summary([float(curve.steps[-1]) for curve in curves], 0),
        "lessons": [int(curve.lessons[-1]) for curve in curves],
        "final_score": _summary([final_score(curve) for curve in curves]),
        "mean_score": _summary([mean_score(curve, *span) for curve in curves]),
        "reached": len(reached),
        "steps_to_target": _summary([float(curve.steps[at]) for curve, at in reached], 0, most_steps),
        "seconds_to_target": _summary([float(curve.seconds[at]) for curve, at in reached], 0, most_seconds),
    }


def _summary(samples: list[float], least: float = -np.inf, most: float = np.inf) -> dict[str, Any] | None:
    """Returns the mean with its interval, which stays within what is possible."""
    if not samples:
        return None
    interval = interval_95(samples)
    possible = interval and np.clip(interval, least, most).tolist()
    return {"mean": statistics.fmean(samples), "interval_95": possible, "values": samples}


def describe(result: Mapping[str, Any]) -> str:
    """Returns what `compare` has found as a table, with its verdict."""

    def cell(summary: Mapping[str, Any] | None, form: str) -> str:
        if not summary:
            return "never"
        low, high = summary["interval_95"] or (None, None)
        return f"{summary['mean']:{form}}" + ("" if low is None else f" ({low:{form}} to {high:{form}})")

    runs = result["runs"]
    has_lessons = any(any(each["lessons"]) for each in runs.values())
    rows = []
    for name, each in runs.items():
        final = cell(each["final_score"], ".3f")
        if has_lessons:
            lessons = sorted(set(each["lessons"]))
            final += f" in lesson {', '.join(map(str, lessons))}"
        reached = f"{each['reached']} of {each['seeds']}"
        costs = cell(each["steps_to_target"], ",.0f"), cell(each["seconds_to_target"], ",.0f")
        rows.append((name, each["seeds"], f"{each['steps']['mean']:,.0f}", final, reached, *costs))
    reach = f"Reach {result['target']:.3g}"
    if has_lessons:
        reach += f" in lesson {result['target_lesson']}"
    heading = "Run", "Seeds", "Steps", "Final score", reach, "Steps to that", "Seconds to that"
    lines = [as_table(heading, rows), "In brackets are 95% intervals over the seeds."]
    if has_lessons:
        lines.append("Lessons count from 0. A later one ranks first, whatever its score.")
    lengths = [steps for each in runs.values() for steps in each["steps"]["values"]]
    if max(lengths) > 1.1 * min(lengths):
        lines.append("The runs or their seeds differ in length, and each final score is taken at its own end.")
    if result.get("self_play"):
        lines.append("Under self-play a return does not say which is better. `sparring tournament` plays them.")
    elif result["by"] == "final_score":
        measure = "lesson or score" if has_lessons else "score"
        lines.append(f"{result['better']} is better: its final {measure} is higher.")
    elif result["better"]:
        lines.append(f"{result['better']} is better: it learns sooner. The seeds cannot tell all final scores apart.")
    elif len(runs) > 1:
        few = min(each["seeds"] for each in runs.values()) < FEWEST_SEEDS
        advice = f"Train at least {FEWEST_SEEDS} of each, with --seeds." if few else "More seeds may."
        lines.append(f"The seeds cannot tell which is better. {advice}")
    return "\n".join(lines)
