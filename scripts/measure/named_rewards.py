"""Weights, dials and limits: how near one model comes to the best play for each weight.

    python -m scripts.measure.named_rewards GAME STEPS 'water: {dial: [0, 8]}' [--seed 1] [--at water=0 water=8,time=2]

It trains with `auto` and those `rewards`, and plays the exported best model on fresh episodes. In River, the share is
of the exact optimum: under the weights, or within the limit. A game with live dials has those turned, in the one file.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import yaml

from scripts.measure.yardsticks import SEED
from sparring.saving.choose import choose_checkpoints
from sparring.settings.parameters import Constant
from sparring.tools.playing.setup import set_up
from sparring.tools.playing.shipping import dialled, shipped_model
from sparring_envs.practice.arcade.river import best_play
from support.side_by_side import PLAYER, SPARRING, launch_flags


def best_within(limit):
    """River's highest return with at most so many steps in the water, from mixing the best plays of two weights."""
    plays = [
        (count, score + 0.1 * count * (water - 1))
        for water in np.arange(1, 6, 0.1)
        for score, count in [best_play(water)]
    ]
    return np.interp(limit, *np.array(sorted(plays)).T)


def play(game, model, episodes, parameters):
    flags = {"env_path": PLAYER, "env_args": ["--game", game, "--agents", "50"], "seed": SEED}
    given = {name: Constant(value=value) for name, value in parameters.items()}
    return set_up(model, flags, given, None, "last", 0)._replace(episodes=episodes).play()[game]


def report(game, run, weights, episodes):
    (best,) = choose_checkpoints(run, None, "best")
    model, weighing = Path(shutil.copy(run / f"{game}-best.onnx", run.parent)), best.weighing
    if weights and not weighing.live({}):
        model.write_bytes(shipped_model(dialled(best, weights), run, "inference_engine"))
    score = play(game, model, episodes, weights)
    line = f"{weights}: return {score.mean:.3f}, reversals {score.reversals}, " + ", ".join(
        f"{name} {part['count']:.3f}" for name, part in score.rewards.items() if part["count"]
    )
    if game == "River":
        weights = dict(zip(weighing.names, weighing.weights(weighing.positions({})[None])[0], strict=True)) | weights
        earned = sum(weights[name] * part["mean"] for name, part in score.rewards.items())
        limit = weighing.limits.get("water")
        optimum = best_play(weights["water"], weights["time"])[0] if limit is None else best_within(limit)
        line += f", share {earned / optimum:.3f}"
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("game")
    parser.add_argument("steps", type=int)
    parser.add_argument("rewards", type=lambda text: yaml.safe_load(f"{{{text}}}"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--at", nargs="*", default=[""], help="the weights to play at")
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--keep", type=Path, help="keep the run in this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        block = {"trainer_type": "auto", "max_steps": options.steps, "rewards": options.rewards}
        (folder / "config.yaml").write_text(yaml.safe_dump({"default_settings": block}))
        command = [*SPARRING, "config.yaml", "--force", *launch_flags(["--game", options.game], options.seed)]
        log = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
        print(
            options.game,
            options.steps,
            options.rewards,
            options.seed,
            *re.findall("The model of .*|.*Error.*", log)[-2:],
        )
        for each in options.at:
            weights = {name: float(weight) for name, weight in re.findall(r"(\w+)=([^,]+)", each)}
            print(" ", report(options.game, folder / "results" / "ppo", weights, options.episodes), flush=True)


if __name__ == "__main__":
    main()
