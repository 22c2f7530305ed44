"""Trains `auto` on a generated game with troubles, and compares the model that it ships with all its checkpoints."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from scripts.measure.generated.as_unity import BEHAVIOR
from scripts.measure.generated.draw import make
from scripts.measure.generated.game import Game
from scripts.measure.generated.scoring import STANDARD_ERROR, score_model
from scripts.measure.generated.solver import optimum, random_value
from scripts.measure.generated.training import TrainingFailed, train
from scripts.measure.generated.troubles import Troubled, Troubles, draw_troubles, final_toll
from sparring.learning.learner import Learner
from sparring.saving.checkpoint import read_checkpoint

CHECKPOINTS = 8


@contextmanager
def collapsing(games: Troubled, at: float | None) -> Iterator[None]:
    """From that share of the budget on, each update leaves the actor's head at random weights."""
    actor_weights, random = Learner.actor_weights, torch.Generator().manual_seed(0)

    def ruined(learner: Learner) -> dict[str, torch.Tensor]:
        weights = actor_weights(learner)
        if at and games.progress > at:
            for name, each in learner.actor.head.named_parameters("head"):
                weights[name] = each.detach().normal_(0, 0.05, generator=random).clone()
        return weights

    with mock.patch.object(Learner, "actor_weights", ruined):
        yield


def train_with(game: Game, troubles: Troubles, folder: Path, overrides: Sequence[str] = ()) -> Path:
    """Returns the run's folder. The game quits at each of the resumes, but remembers how hard it has become."""
    games = Troubled(game, troubles)
    overrides = f"checkpoint_interval={game.budget // CHECKPOINTS}", "keep_checkpoints=100", *overrides
    with collapsing(games, troubles.collapse_at):
        for launch, games.quits_at in enumerate((*troubles.resumes_at, float("inf"))):
            games.reset()
            train(game, folder, overrides, games, ["--resume"] * bool(launch))
    return folder / "run"


def judge(game: Game, troubles: Troubles, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Returns the scores from random play to the optimum, and the shipped model's as a share of the best one's."""
    with tempfile.TemporaryDirectory() as folder:
        run = train_with(game, troubles, Path(folder), overrides)
        shipped = score_model(game, run / f"{BEHAVIOR}-best.onnx")
        others = [score_model(game, each) for each in (run / BEHAVIOR).glob("*-[0-9]*.onnx")]
        best, last = (read_checkpoint(run / BEHAVIOR / name) for name in (f"{BEHAVIOR}-best.pt", "checkpoint.pt"))
    record = {"score": 1 - max(max(others) - shipped, 0), "shipped": shipped, "best": max(others)}
    record |= {"judging": last.progress["judged_steps"] / last.step}
    if best.score and best.score.measured:
        low, gap = random_value(game) - final_toll(game, troubles), optimum(game) - random_value(game)
        stated, error = (best.score.value - low) / gap, best.score.margin / 2 / gap
        # A few episodes that all went well have no spread, though three in as many might not.
        allowed = 3 * (error + STANDARD_ERROR + 1 / best.score.episodes)
        record |= {"stated": stated, "agrees": abs(stated - shipped) <= allowed}
    return {key: round(each, 3) if isinstance(each, float) else bool(each) for key, each in record.items()}


def measure(seed: int, overrides: Sequence[str] = ()) -> dict[str, Any]:
    game, troubles, began = make(seed), draw_troubles(seed), time.process_time()
    description = f"{troubles.describe()}; {game.describe()}"
    record = {"seed": seed, "description": description, "steps": game.budget, "set": list(overrides)}
    try:
        record |= judge(game, troubles, overrides)
    except TrainingFailed as failure:
        record |= {"score": None, "error": str(failure)}
    return record | {"cpu_seconds": round(time.process_time() - began, 1)}
