"""Draws the README's animation: trained models that play their replicas, side by side.

python -m scripts.generate.animation PushBlock=results/first/PushBlock-best.onnx Hallway=...
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageSequence

OUTPUT = Path(__file__).resolve().parents[2] / "docs/agents.gif"
HEIGHT = 170
CAPTION = 16
FRAMES = 150


def play(game, model, gif):
    """Returns the first frames of a model's play, and the milliseconds of each."""
    command = [sys.executable, "-c", "from sparring.cli.entry import tools; tools()", "eval", model]
    command += ["--episodes", "96", "--env", f"practice:{game}", "--env-args", "--gif", gif]
    # Or each temporary path would leave a record at home.
    subprocess.run(command, env=os.environ | {"XDG_STATE_HOME": str(Path(gif).parent)}, check=True)
    with Image.open(gif) as image:
        size = round(image.width * HEIGHT / image.height), HEIGHT
        frames = [each.convert("RGB").resize(size, Image.Resampling.BOX) for each in ImageSequence.Iterator(image)]
        return frames[: 2 * FRAMES : 2], 2 * image.info["duration"]


def side_by_side(frames):
    """Returns one picture of each game's frame, under its name."""
    picture = Image.new("RGB", (sum(each.width + 4 for each in frames.values()), CAPTION + HEIGHT), "white")
    left = 0
    for game, frame in frames.items():
        picture.paste(frame, (left, CAPTION))
        ImageDraw.Draw(picture).text((left + 2, 2), game, "black")
        left += frame.width + 4
    return picture


def main(pairs):
    clips = {}
    with tempfile.TemporaryDirectory() as folder:
        for game, model in (each.split("=", 1) for each in pairs):
            clips[game], milliseconds = play(game, model, f"{folder}/{game}.gif")
    pictures = [side_by_side({game: clip[at % len(clip)] for game, clip in clips.items()}) for at in range(FRAMES)]
    palette = Image.fromarray(np.vstack(pictures[::10])).quantize(64)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures)
    first.save(OUTPUT, save_all=True, append_images=rest, duration=milliseconds, loop=0)


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
