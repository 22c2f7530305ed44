"""The summary line."""

from collections.abc import Mapping

import numpy as np

from sparring.base.text import printable
from sparring.stats.window import Summary

REWARD = "Environment/Cumulative Reward"
GROUP_REWARD = "Environment/Group Cumulative Reward"
ELO = "Self-play/ELO"
LESSON = "Environment/Lesson Number/"


def summary_line(
    behavior: str, step: int, seconds: float, summaries: Mapping[str, Summary], training: bool, of_groups: bool
) -> str:
    """Returns a summary's console line, word for word as ML-Agents prints it, because scripts parse it."""
    parts = [printable(behavior), f"Step: {step}", f"Time Elapsed: {seconds:.3f} s"]
    if REWARD not in summaries:
        parts.append("No episode was completed since last summary")
    else:
        parts.append(f"Mean Reward: {summaries[REWARD].mean:.3f}")
        if of_groups and GROUP_REWARD in summaries:
            parts.append(f"Mean Group Reward: {summaries[GROUP_REWARD].mean:.3f}")
        else:
            parts.append(f"Std of Reward: {np.std(summaries[REWARD].values):.3f}")
    parts.append("Training" if training else "Not Training")
    if ELO in summaries:
        parts.append(f"ELO: {summaries[ELO].mean:.3f}")
    return ". ".join(parts) + "."
