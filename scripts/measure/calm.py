"""How a finished run's best model scores and jitters: as it was trained, and as it ships, with either checkbox.

    python -m scripts.measure.calm GAME STEPS [--seed 1] [--episodes 102]

GAME is one of the learning benchmark's. It trains with `auto` and no keys but `max_steps`.
"""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

import attrs
import onnx
import yaml

from scripts.measure.yardsticks import play, yardstick
from sparring.networks.manner import PLAIN
from sparring.saving.choose import choose_checkpoints
from sparring.tools.playing.shipping import shipped_model
from support.side_by_side import SPARRING, launch_flags


def report(game, run, episodes, scratch):
    (best,) = choose_checkpoints(run, None, "best")
    shipped, plain = Path(shutil.copy(next(run.glob("*-best.onnx")), scratch / "shipped.onnx")), scratch / "plain.onnx"
    plain.write_bytes(shipped_model(attrs.evolve(best, manner=PLAIN), run, "inference_engine"))
    line = f"step {best.step}, {best.manner}, {len(onnx.load(shipped).graph.node)} operators"
    for name, model, is_ticked in (
        ("as trained", plain, False),
        ("unticked", shipped, False),
        ("ticked", shipped, True),
    ):
        score = play(game, model, is_ticked, episodes)
        figures = score.figures("mean", "reversals", "changed_choices") | {
            "won": score.endings.get("won", {}).get("share")
        }
        line += f" | {name}: " + " ".join(f"{key} {each:.3f}" for key, each in figures.items() if each is not None)
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("game")
    parser.add_argument("steps", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--episodes", type=int, default=102)
    parser.add_argument("--keep", type=Path, help="keep the run in this folder, or go on with the one that is there")
    options = parser.parse_args()
    game = yardstick(options.game).game
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch, "run")
        folder.mkdir(parents=True, exist_ok=True)
        block = {"trainer_type": "auto", "max_steps": options.steps}
        (folder / "config.yaml").write_text(yaml.safe_dump({"default_settings": block}))
        flags = ["--resume-if-exists", *launch_flags(["--game", *game.split()], options.seed)]
        with (folder / "log").open("w") as log:
            subprocess.run([*SPARRING, "config.yaml", *flags], cwd=folder, stdout=log, stderr=log, check=True)
        print(options.game, options.seed, report(game, folder / "results" / "ppo", options.episodes, Path(scratch)))


if __name__ == "__main__":
    main()
