"""Trains `auto` on a generated game as `learn` does, with every default but `max_steps`, and scores what it exports."""

import contextlib
import io
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import sparring.training.loop
from scripts.measure.generated.as_unity import BEHAVIOR, AsUnity
from scripts.measure.generated.draw import make
from scripts.measure.generated.game import Game
from scripts.measure.generated.scoring import score_model
from sparring.cli.learn import main as learn


class TrainingFailed(Exception):
    """Holds what a run printed before it ended with an error."""


def train(
    game: Game, folder: Path, overrides: Sequence[str] = (), games: AsUnity | None = None, more: Sequence[str] = ()
) -> Path:
    """Returns the newest model of a run in `folder`. Each override is a KEY=VALUE of `--set`."""
    flags = ["--auto", "--results-dir", folder, "--run-id", "run", "--seed", game.seed, "--torch-device", "cpu", *more]
    for each in (f"max_steps={game.budget}", *overrides):
        flags += ["--set", each]
    output = io.StringIO()
    with (
        mock.patch.object(sparring.training.loop, "open_games", lambda *_, **__: games or AsUnity(game)),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
    ):
        try:
            learn(list(map(str, flags)))
        except SystemExit as stop:
            raise TrainingFailed(output.getvalue()) from stop
    return folder / "run" / f"{BEHAVIOR}.onnx"


def train_and_score(seed: int, overrides: Sequence[str] = ()) -> float:
    game = make(seed)
    with tempfile.TemporaryDirectory() as folder:
        return score_model(game, train(game, Path(folder), overrides))


def measure(seed: int, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Returns one game's record. A run that fails has an `error`, and no score."""
    game, began = make(seed), time.process_time()
    record = {"seed": seed, "description": game.describe(), "steps": game.budget, "set": list(overrides)}
    try:
        record["score"] = round(train_and_score(seed, overrides), 3)
    except TrainingFailed as failure:
        record |= {"score": None, "error": str(failure)}
    return record | {"cpu_seconds": round(time.process_time() - began, 1)}
