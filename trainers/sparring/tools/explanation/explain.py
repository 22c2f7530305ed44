"""Plays a model, and explains it in figures, text and an image."""

from typing import Any

import numpy as np

from sparring.base.experience import join_tables
from sparring.tools.explanation.analysis import Sample, action_use, dependence
from sparring.tools.explanation.figure import draw
from sparring.tools.explanation.report import describe
from sparring.tools.playing.setup import Setup


def explain(setup: Setup, file_format: str) -> tuple[dict[str, Any], str, bytes]:
    """Returns the facts about how one behavior plays, the same as text, and an image of them."""
    sample = Sample()
    ((behavior, score),) = setup.play(keep=sample.add).items()
    spec = score.played.team.spec
    actions = join_tables(sample.actions)
    facts = {"behavior": behavior} | score.figures("model", "episodes", "mean", "returns")
    facts["actions"] = action_use(actions, spec.action_spec)
    facts["sensors"] = dependence(score.played.player.model, sample.episodes, spec, np.random.default_rng(setup.seed))
    title = f"{behavior!r}, played by {score.model}"
    return facts, f"{title}\n\n{describe(facts, sample.worst)}", draw(title, facts, actions, sample.worst, file_format)
