"""Draws the README's animation: exported karts that drive the same circuit, side by side.

python -m scripts.generate.animation Reckless.onnx Careful.onnx Easy.onnx
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import sparring
from sparring_envs.practice.arcade import kart
from sparring_envs.practice.game import World

OUTPUT = Path(__file__).resolve().parents[2] / "docs/karts.gif"
SIDE, CAPTION, SHARPNESS = 250, 40, 3
REACH = 42
"""The metres from the middle of a panel to its edge."""
GRASS, KERB, ROAD, TRAIL, SCRAPE = (244, 246, 240), (226, 214, 170), (150, 154, 160), (20, 70, 160), (220, 40, 30)


def in_pixels(place):
    scale = SIDE * SHARPNESS / 2
    return scale * (1 + place.real / REACH), scale * (1 - place.imag / REACH)


def circuit(game):
    axis = np.linspace(-REACH, REACH, SIDE * SHARPNESS)
    offsets = np.abs(game._offset((axis - 1j * axis[:, None]).reshape(1, -1))[0]).reshape(len(axis), -1)
    return Image.fromarray(np.uint8([ROAD, KERB, GRASS])[np.digitize(offsets, [kart._KERB, kart._HALF_WIDTH])])


def drive(path):
    """Yields a panel for every second decision of one episode."""
    game, policy, memory = kart.Kart(World(np.random.default_rng(0)), 1), sparring.load_policy(path), None
    game.restart(np.arange(1))
    track, scrapes = circuit(game), 0
    for step in range(game.time_limit):
        before = game.position[0]
        decision = policy.act(game.observe(), memory=memory)
        game.act(decision.actions)
        memory, is_scraping = decision.memory, game.parts[0, 1] < 0
        scrapes += int(is_scraping)
        colour = SCRAPE if is_scraping else TRAIL
        ImageDraw.Draw(track).line([in_pixels(before), in_pixels(game.position[0])], colour, 2 * SHARPNESS)
        if step % 2:
            frame = track.copy()
            ImageDraw.Draw(frame).circle(in_pixels(game.position[0]), 5 * SHARPNESS, colour, "white", SHARPNESS)
            yield captioned(frame.reduce(SHARPNESS), f"{Path(path).name}\n{game.gates[0]:.0f} gates, {scrapes} scrapes")


def captioned(frame, text):
    panel = Image.new("RGB", (SIDE, CAPTION + SIDE), GRASS)
    panel.paste(frame, (0, CAPTION))
    ImageDraw.Draw(panel).text((SIDE / 2, 4), text, "black", ImageFont.load_default(15), "ma", align="center")
    return panel


def main(paths):
    pictures = [Image.fromarray(np.hstack(panels)) for panels in zip(*map(drive, paths), strict=True)]
    palette = pictures[-1].quantize(48, Image.Quantize.FASTOCTREE)
    first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures)
    first.save(OUTPUT, save_all=True, append_images=rest, duration=[70] * len(rest) + [2500], loop=0)


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
