"""Plays a model, and explains it in figures, text and an image."""

from typing import Any

import numpy as np

from sparring.base.experience import join_tables
from sparring.games.interface import Games
from sparring.stats.endings import reward_flaws
from sparring.tools.explanation.analysis import Sample, action_use, dependence
from sparring.tools.explanation.figure import draw
from sparring.tools.explanation.report import describe
from sparring.tools.playing.evaluator import BehaviorScore
from sparring.tools.playing.findings import differs_if_deterministic, no_better_than_random
from sparring.tools.playing.models import ANY_BEHAVIOR, LoadedModel, as_trained, random_model
from sparring.tools.playing.play import play
from sparring.tools.playing.setup import Setup


def explain(setup: Setup, file_format: str) -> tuple[dict[str, Any], str, bytes]:
    """Returns the facts about how one behavior plays, the same as text, and an image of them."""
    sample = Sample()
    with setup.games() as games:
        scores = play(
            games,
            setup.models,
            setup.episodes,
            behavior=setup.behavior,
            deterministic=setup.deterministic,
            keep=sample.add,
        )
        ((behavior, score),) = scores.items()
        findings = _findings(setup, games, behavior, score)
    spec = score.played.team.spec
    actions = join_tables(sample.actions)
    facts = {"behavior": behavior} | score.figures("model", "episodes", "mean", "returns", "endings", "rewards")
    facts["findings"] = findings
    facts["actions"] = action_use(actions, spec.action_spec)
    policy = as_trained(score.played.player, score.played.team, setup.seed)
    facts["sensors"] = dependence(policy, sample.episodes, spec, np.random.default_rng(setup.seed))
    title = f"{behavior!r}, played by {score.model}"
    text = f"{title}\n\n{describe(facts, sample.worst)}"
    image = draw(title, facts, actions, sample.worst, file_format)
    return facts, text, image


def _findings(setup: Setup, games: Games, behavior: str, score: BehaviorScore) -> list[str]:
    """Returns what is wrong with a model. It compares it with random play, and sampled with deterministic actions."""

    def play_again(models: dict[str, LoadedModel], deterministic: bool) -> BehaviorScore:
        games.reset()
        return play(games, models, setup.episodes, behavior=behavior, deterministic=deterministic)[behavior]

    random = play_again({ANY_BEHAVIOR: random_model(setup.seed)}, False)
    findings: list[str | None] = [*reward_flaws(score.outcomes + random.outcomes).values()]
    if len(score.teams) > 1:  # Against itself, a model returns the same however well it plays.
        return list(filter(None, findings))
    findings.append(no_better_than_random(score.estimate, random.estimate))
    other = play_again(setup.models, not setup.deterministic)
    sampled, deterministic = (other, score) if setup.deterministic else (score, other)
    findings.append(differs_if_deterministic(sampled.estimate, deterministic.estimate, random.mean, random.mean))
    return list(filter(None, findings))
