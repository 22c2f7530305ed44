"""An explanation as text for the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sparring.base.experience import Table, observations
from sparring.base.terminal import as_table
from sparring.stats.endings import describe_endings
from sparring.stats.parts import describe_parts
from sparring.tools.explanation.analysis import bounds

_LAST_STEPS = 15
_VALUES_SHOWN = 3
_MOST_LISTED = 12


def sensor_label(index: int, sensor: Mapping[str, Any]) -> str:
    return sensor["name"] or f"sensor {index}"


def strongest(sensors: Sequence[Mapping[str, Any]], count: int) -> list[tuple[int, int]]:
    """Returns the sensor and the place of the vector values that the policy depends on most."""
    found = [
        (share, index, place)
        for index, sensor in enumerate(sensors)
        for place, share in enumerate(sensor["values"])
        if share and len(sensor["shape"]) == 1
    ]
    return [(index, place) for _, index, place in sorted(found, reverse=True)[:count]]


def describe(facts: Mapping[str, Any], worst: Table) -> str:
    low, first, median, third, high = np.percentile(facts["returns"], [0, 25, 50, 75, 100])
    rewards = worst["reward"][:-1]
    spread = f"lowest {low:.3f}, quartiles {first:.3f}, {median:.3f} and {third:.3f}, highest {high:.3f}"
    measure = "how much its actions change if this is shuffled, where shuffling all is 100%"
    outcome = f"{len(rewards)} steps, for a return of {rewards.sum():.3f}"
    sections = {
        f"Returns of {facts['episodes']} episodes": [f"mean {facts['mean']:.3f}, {spread}"],
        "How they ended (timed out is by Max Step)": describe_endings(facts["endings"]),
        "Its rewards in an episode": describe_parts(facts["rewards"]),
        "Actions": _actions(facts["actions"]),
        f"What it goes by ({measure})": _sensors(facts["sensors"]),
        f"The worst episode: {outcome}": _last_steps(worst, facts["sensors"]),
    }
    if facts["findings"]:
        sections["What is wrong"] = facts["findings"]
    return "\n\n".join("\n  ".join([heading, *lines]) for heading, lines in sections.items() if lines)


def _actions(use: Mapping[str, Any]) -> Iterator[str]:
    for index, each in enumerate(use["continuous"]):
        spread = f"mean {each['mean']:+.2f}, deviation {each['std']:.2f}"
        yield f"continuous {index}: {spread}, saturated in {each['saturated']:.0%} of the steps"
    for index, shares in enumerate(use["branches"]):
        parts = (f"{choice} {f'in {share:.0%}' if share else 'never'}" for choice, share in enumerate(shares))
        yield f"branch {index}: choice {', '.join(parts)}"


def _sensors(sensors: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    ignored, decisive = bounds(sensors)
    for index, sensor in enumerate(sensors):
        if sensor["is_for_the_trainer"]:
            continue
        total = sensor["dependence"]
        shares = sensor["values"]
        if total is None:
            verdict = "it never changes"
        elif total < ignored:
            verdict = f"{total:.0%}, ignored"
        else:
            verdict = f"{total:.0%}"
        yield f"{sensor_label(index, sensor)!r} {tuple(sensor['shape'])}: {verdict}"
        if total is None or len(shares) == 1:
            continue
        if total >= ignored > max(share or 0 for share in shares):
            yield "  No single value matters much: they repeat each other."
            continue
        noun = {1: "values", 2: "features", 3: "channels"}[len(sensor["shape"])]
        varying = sorted((place for place, share in enumerate(shares) if share is not None), key=lambda at: -shares[at])
        groups = {
            "decisive": [f"{at} ({shares[at]:.0%})" for at in varying if shares[at] >= decisive],
            "used": [f"{at} ({shares[at]:.0%})" for at in varying if ignored <= shares[at] < decisive],
            "ignored": [str(at) for at in sorted(varying) if shares[at] < ignored],
            "constant": [str(at) for at, share in enumerate(shares) if share is None],
        }
        for kind, places in groups.items():
            if places:
                more = f" and {len(places) - _MOST_LISTED} more" if len(places) > _MOST_LISTED else ""
                yield f"  {kind} {noun}: {', '.join(places[:_MOST_LISTED])}{more}"


def _last_steps(episode: Table, sensors: Sequence[Mapping[str, Any]]) -> list[str]:
    obs = observations(episode)
    shown = strongest(sensors, _VALUES_SHOWN)
    steps = len(episode["reward"]) - 1
    none = np.empty((steps, 0))
    rows = []
    for step in range(max(steps - _LAST_STEPS, 0), steps):
        actions = [f"{each:+.2f}" for each in episode.get("continuous_action", none)[step]]
        actions += [str(each) for each in episode.get("discrete_action", none)[step]]
        chosen = " ".join(actions[:8])
        if len(actions) > 8:
            chosen += " ..."
        values = (f"{obs[index][step, place]:+.3g}" for index, place in shown)
        rows.append((step, *values, chosen, f"{episode['reward'][step]:+.3g}"))
    names = (f"{sensor_label(index, sensors[index])}[{place}]" for index, place in shown)
    return as_table(("Step", *names, "Actions", "Reward"), rows).splitlines()
