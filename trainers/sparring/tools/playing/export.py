"""Makes the bot that `sparring export` is asked for, and finds out by playing what its changes cost."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import attrs

from sparring.base.errors import SparringError
from sparring.base.files import safe_name, write_for_user
from sparring.onnx.unity.engines import ENGINE_NAMES
from sparring.onnx.unity.model import manner_for
from sparring.saving.behavior_folder import BehaviorFolder
from sparring.saving.checkpoint import Checkpoint, Score
from sparring.saving.choose import choose_checkpoints
from sparring.settings.run import Engine
from sparring.stats.intervals import with_interval
from sparring.stats.jitter import describe_jitter
from sparring.stats.parts import describe_parts
from sparring.tools.playing.evaluator import BehaviorScore
from sparring.tools.playing.models import LoadedModel, as_loaded, random_model
from sparring.tools.playing.setup import Setup
from sparring.tools.playing.shipping import dialled, restyled
from sparring.tools.playing.weaker import find_weaker

logger = logging.getLogger(__name__)

_SEARCH_SHARE = 0.4
"""The share of the episodes that each bot plays in the search for a skill."""


class Changes(NamedTuple):
    """How a bot is to differ from the run's own model. `weights` are those of its dials."""

    skill: float | None
    smooth: float | None
    delay: int | None
    mistakes: float
    weights: dict[str, float]

    @property
    def suffix(self) -> str:
        """Returns the end of the model's file name, such as `-skill0.3-water8`. It is empty if nothing changes."""
        numbers = {"skill": self.skill, "smooth": self.smooth, "delay": self.delay, "mistakes": self.mistakes or None}
        pairs = *numbers.items(), *self.weights.items()
        return "".join(f"-{safe_name(name)}{value:g}" for name, value in pairs if value is not None)


class Bot(NamedTuple):
    """A checkpoint to export, and the lines that say how well it plays."""

    checkpoint: Checkpoint
    report: list[str]


class BotMaker:
    """Makes the `changes` to one behavior's checkpoint. Those that cannot be made are refused before a game starts."""

    def __init__(self, checkpoint: Checkpoint, run: Path, engine: Engine, changes: Changes) -> None:
        if engine == "barracuda1" and (changes.smooth or changes.delay):
            raise SparringError(
                f"--smooth and --delay travel in a model's memory, and {ENGINE_NAMES[engine]} has none. Leave them "
                "out, or update the game's ML-Agents package to 2.0 or later."
            )
        self.run = run
        self.changes = changes
        self._checkpoint = dialled(checkpoint, changes.weights)
        self._engine = engine

    def unplayed(self) -> Bot:
        """Makes the bot without a game. A skill then goes by the snapshots' stored scores."""
        checkpoint, changes = self._checkpoint, self.changes
        if changes.skill is not None:
            (nearest,) = choose_checkpoints(self.run, checkpoint.behavior, changes.skill)
            checkpoint = dialled(nearest, changes.weights)
        bot = restyled(self._for_engine(checkpoint), changes.smooth, changes.delay)
        if changes.mistakes:  # What it has earned, it earned without them.
            bot = attrs.evolve(bot, score=bot.score and attrs.evolve(bot.score, measured=False), manner_score=None)
        if bot.weighing and bot.weighing.limits and (changes.suffix or not bot.keeps_limits):
            logger.warning("This bot was not played, and may break its limits. Give --episodes to check.")
        if bot.earned:
            return Bot(bot, [f"Its score is {bot.earned.value:.3f} ({bot.earned.measure})."])
        if bot.score and not changes.weights:
            return Bot(
                bot, [f"It was not played. Around that step, training had {bot.score_value:.3f} ({bot.measure})."]
            )
        return Bot(bot, [])

    def played(self, setup: Setup) -> Bot:
        """Makes the bot in its game, beside the run's other models, and gives it the score that it earns there."""
        checkpoint, changes = self._checkpoint, self.changes
        name = checkpoint.behavior
        with setup.games() as games:

            def search_score(model: LoadedModel) -> float:
                return setup.score(games, name, model, _SEARCH_SHARE).mean

            if changes.skill is not None:
                checkpoint = self._of_skill(changes.skill, search_score, setup.seed)
            unchanged = self._for_engine(checkpoint)
            bot = restyled(unchanged, changes.smooth, changes.delay)
            score = setup.score(
                games, name, as_loaded(bot, name, setup.seed).with_mistakes(changes.mistakes, setup.seed)
            )
            report = _describe(bot, score)
            if bot is not unchanged or changes.mistakes:
                before = setup.score(games, name, as_loaded(unchanged, name, setup.seed))
                gain = score.mean - before.mean
                report.append(f"Unchanged, it {_how_it_played(before)}.")
                report.append(f"So the change {'gains' if gain > 0 else 'costs'} about {abs(gain):.3f}.")
        _warn_of_broken_limits(bot, score)
        lessons = bot.score.lessons if bot.score else {}
        earned = Score("reward", score.mean, score.episodes, lessons, margin=2 * score.estimate.error, measured=True)
        return Bot(attrs.evolve(bot, manner_score=earned), report)

    def _of_skill(self, skill: float, score: Callable[[LoadedModel], float], seed: int) -> Checkpoint:
        """Finds a bot of this skill. Unless a dial is set, it is stored, so that every tool means the same one."""
        name, weights = self._checkpoint.behavior, self.changes.weights
        folder = BehaviorFolder(self.run / safe_name(name))
        can_delay = self._engine != "barracuda1"
        snapshots = [dialled(each, weights) for each in folder.read_calm_skills()]
        logger.info("Playing earlier and slower versions of %r, to find one of skill %g.", name, skill)
        random = score(random_model(seed))
        bot = find_weaker(snapshots, skill, random, lambda each: score(as_loaded(each, name, seed)), can_delay)
        if can_delay and not weights and skill < 1:
            write_for_user(folder.weaker_path(skill), bot.actor_only().to_bytes())
        return bot

    def _for_engine(self, checkpoint: Checkpoint) -> Checkpoint:
        """Returns a checkpoint in a manner that the engine can run."""
        if (manner := manner_for(self._engine, checkpoint.manner)) == checkpoint.manner:
            return checkpoint
        if not any(checkpoint.settings["network_settings"][key] for key in ("traces", "memory")):  # Those are refused.
            message = "%s has no memory, so this model plays as it was trained, and not calmly."
            logger.warning(message, ENGINE_NAMES[self._engine])
        return attrs.evolve(checkpoint, manner=manner, manner_score=None)


def _describe(bot: Checkpoint, score: BehaviorScore) -> list[str]:
    lines = [f"Its reaction time, in decisions, is {bot.manner.delay:g}."] if bot.manner.delay else []
    lines.append(f"It {_how_it_played(score)}.")
    if score.rewards:
        lines.append(f"Its rewards are {', '.join(describe_parts(score.rewards))}.")
    return lines


def _how_it_played(score: BehaviorScore) -> str:
    jitter = describe_jitter(score.reversals, score.changed_choices)
    return f"scores {with_interval(score.mean, score.interval_95)} over {score.episodes} episodes, and {jitter}"


def _warn_of_broken_limits(bot: Checkpoint, score: BehaviorScore) -> None:
    weighing = bot.weighing
    for name, part in score.rewards.items():
        if weighing and weighing.is_over_limit(name, part["count"]):
            message = "This bot had %.3g of %r in an episode, which is over its limit of %g."
            logger.warning(message, part["count"], name, weighing.limits[name])
