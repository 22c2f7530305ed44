"""Unity's inference engines, and the inputs that each gives a model."""

from collections.abc import Sequence

from sparring.settings.run import Engine
from sparring_envs.wire.package import parse_version

ENGINE_NAMES: dict[Engine, str] = {
    "barracuda1": "Barracuda (Unity package 1.x)",
    "barracuda": "Barracuda (Unity package 2.x)",
    "sentis": "Sentis (Unity package 3.x)",
    "inference_engine": "Inference Engine (Unity package 4.x)",
}

Shape = tuple[int, ...]


def choose_engine(setting: Engine, package_version: str) -> Engine:
    """Returns the engine to export for, which `auto` takes from the game's package version.

    A game that is not Unity's has no package, and gets the newest.
    """
    if setting != "auto":
        return setting
    by_major: dict[int, Engine] = {1: "barracuda1", 2: "barracuda", 3: "sentis"}
    return by_major.get(parse_version(package_version)[0], "inference_engine")


def input_names(sensors: Sequence[Shape], engine: Engine) -> list[str]:
    """Returns the name of the model's input for each sensor. Package 1.x joins all vectors into one input."""
    names = []
    images = 0
    for index, shape in enumerate(sensors):
        if engine == "barracuda1" and len(shape) == 1:
            names.append("vector_observation")
        elif engine == "barracuda1" and len(shape) == 3:
            names.append(f"visual_observation_{images}")
            images += 1
        else:
            names.append(f"obs_{index}")
    return names


def input_shapes(sensors: Sequence[Shape], engine: Engine) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    for name, shape in zip(input_names(sensors, engine), sensors, strict=True):
        shapes[name] = (shapes[name][0] + shape[0],) if name in shapes else shape
    return shapes
