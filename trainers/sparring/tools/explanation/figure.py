"""An explanation as one figure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sparring.base.experience import Table, observations
from sparring.stats.plot import as_image, literal
from sparring.tools.explanation.analysis import SATURATED, bounds
from sparring.tools.explanation.report import sensor_label, strongest
from sparring_envs.records import as_float

_FRAMES = 8
_MOST_BARS = 24
_MOST_CAMERAS = 2


def draw(title: str, facts: Mapping[str, Any], actions: Table, worst: Table, file_format: str) -> bytes:
    """Draws the actions, the dependence and the returns, and below them the worst episode."""
    cameras = [each for each in observations(worst) if each.ndim == 4 and each.size][:_MOST_CAMERAS]
    figure = Figure(figsize=(13, 7.5 + 1.6 * len(cameras)), dpi=100, layout="constrained")
    figure.suptitle(literal(title))
    heights = [4.1, 3.4, *[1.6] * len(cameras)]
    grid = figure.add_gridspec(len(heights), height_ratios=heights)
    top, middle, *strips = (figure.add_subfigure(grid[row]) for row in range(len(heights)))
    episode_panels = 3 if strongest(facts["sensors"], 1) else 2
    panels = [*top.subplots(1, 3), *middle.subplots(1, episode_panels)]
    _action_use(panels[0], facts["actions"], actions)
    _dependence(panels[1], facts["sensors"])
    panels[2].hist(facts["returns"], bins=20)
    panels[2].set(title="Returns", xlabel="Return", ylabel="Episodes")
    panels[2].yaxis.set_major_locator(MaxNLocator(integer=True))
    middle.suptitle(f"The worst episode, with a return of {worst['reward'].sum():.3g}")
    _episode(panels[3:], worst, facts["sensors"])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    for strip, frames in zip(strips, cameras, strict=True):
        _frames(strip, frames)
    return as_image(figure, file_format)


def _action_use(axes: Any, use: Mapping[str, Any], actions: Table) -> None:
    """Draws a bar for each action, divided by how often it had each choice, or lay in each part of its range."""
    edges = [-np.inf, -SATURATED, -0.33, 0.33, SATURATED, np.inf]
    bars = [
        (f"continuous {index}", np.histogram(each, edges)[0] / len(each), ["at -1", "low", "near 0", "high", "at 1"])
        for index, each in enumerate(actions["continuous_action"].T if use["continuous"] else ())
    ]
    for index, shares in enumerate(use["branches"]):
        bars.append((f"branch {index}", shares, [str(choice) for choice in range(len(shares))]))
    for label, shares, names in bars[:_MOST_BARS]:
        if label.startswith("continuous"):
            colours = ["C3", "C0", "C7", "C9", "C1"]
        else:
            colours = [f"C{at % 10}" for at in range(len(names))]
        parts = axes.barh(label, shares, left=np.cumsum(shares) - shares, color=colours, edgecolor="white")
        texts = [name if share > 0.025 * len(name) else "" for name, share in zip(names, shares, strict=True)]
        axes.bar_label(parts, texts, label_type="center", color="white", fontsize=8)
    axes.set(title="How often each action is used", xlabel="Share of the steps", xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.invert_yaxis()


def _dependence(axes: Any, sensors: list[dict[str, Any]]) -> None:
    bars = [(sensor_label(index, each), each["dependence"] or 0) for index, each in enumerate(sensors)]
    values = []
    for (label, _), sensor in zip(bars, sensors, strict=True):
        shares = sensor["values"]
        if len(shares) > 1:
            values += [(f"{label}[{place}]", share) for place, share in enumerate(shares) if share is not None]
    if len(bars) == 1 and values:  # A lone sensor has all of the dependence, so only its values are drawn.
        bars = []
    values.sort(key=lambda bar: -bar[1])
    bars = (bars + values)[:_MOST_BARS]
    ignored, decisive = bounds(sensors)
    colours = [_dependence_colour(share, ignored, decisive) for _, share in bars]
    labels = [literal(name if len(name) < 30 else f"...{name[-27:]}") for name, _ in bars]
    axes.barh(range(len(bars)), [share for _, share in bars], color=colours, tick_label=labels)
    axes.axvline(ignored, color="grey", linestyle=":")
    axes.set_title("What it goes by (orange: decisive, grey: ignored)")
    axes.set_xlabel("Change of the actions when it is shuffled")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.tick_params("y", labelsize=8)
    axes.invert_yaxis()


def _dependence_colour(share: float, ignored: float, decisive: float) -> str:
    if share >= decisive:
        return "C1"
    return "C0" if share >= ignored else "C7"


def _episode(panels: list[Any], episode: Table, sensors: list[dict[str, Any]]) -> None:
    """Draws an episode's actions and return in the last two panels, and any values that matter most in the first."""
    seen = panels[0]
    done, earned = panels[-2:]
    for index, place in strongest(sensors, 4):
        label = literal(f"{sensor_label(index, sensors[index])}[{place}]")
        seen.plot(observations(episode)[index][:, place], ".-", label=label)
    for kind, name in (("continuous", "continuous_action"), ("branch", "discrete_action")):
        if name in episode:
            for index, each in enumerate(episode[name][:-1].T[:4]):
                done.plot(each, ".-", drawstyle="steps-mid", label=f"{kind} {index}")
    earned.plot(episode["reward"][:-1].cumsum(), ".-")
    for axes, title in zip(panels[::-1], ("Return so far", "Actions", "The values that matter most"), strict=False):
        axes.set(title=title, xlabel="Step")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if axes is not earned:
            axes.legend(fontsize=8, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2)


def _frames(strip: Any, frames: np.ndarray) -> None:
    """Draws evenly spaced frames. Of a stack it draws the newest, and of other channels their highest value."""
    steps = np.unique(np.linspace(0, len(frames) - 1, _FRAMES).round().astype(int))
    for index, axes in enumerate(strip.subplots(1, _FRAMES)):
        axes.set_axis_off()
        if index < len(steps):
            frame = as_float(frames[steps[index]])
            is_colour = len(frame) % 3 == 0
            image = frame[-3:].transpose(1, 2, 0).clip(0, 1) if is_colour else frame.max(0)
            axes.imshow(image, cmap="gray")
            axes.set_title(f"step {steps[index]}", fontsize=8)
