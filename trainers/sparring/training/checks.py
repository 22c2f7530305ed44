"""What can be found wrong with the files that the settings name, before any game starts."""

import logging

from sparring.errors import SparringError
from sparring.extensions import import_class
from sparring.settings.behavior import BehaviorSettings, GAILSettings
from sparring.settings.run import RunSettings
from sparring_envs import DemoException, SideChannel, read_demo
from sparring_envs.demos import demo_files
from sparring_envs.launch import find_build
from sparring_envs.standard.make import import_package, is_standard

logger = logging.getLogger(__name__)


def check_files(settings: RunSettings) -> None:
    # A cluster's nodes may have a build that this machine lacks.
    if not settings.ray_settings.ray_address:
        check_game(settings)
    if not settings.checkpoint_settings.inference:
        check_demos(settings)


def check_game(settings: RunSettings) -> None:
    env_path = settings.env_settings.env_path
    if env_path is not None:
        (import_package if is_standard(env_path) else find_build)(env_path)
    for path in settings.env_settings.side_channels or ():
        import_class(path, SideChannel, "side_channels")


def check_demos(settings: RunSettings) -> None:
    """One file may serve several games, so a demo that only some behaviors need is not an error yet."""
    blocks = settings.behaviors or {"default_settings": settings.default_settings or BehaviorSettings()}
    problems = [f"{name}: {problem}" for name, block in blocks.items() if (problem := _demo_problem(block))]
    if len(problems) == len(blocks):
        raise SparringError("\n".join(problems))
    for problem in problems:
        logger.warning("%s", problem)


def _demo_problem(settings: BehaviorSettings) -> str | None:
    paths = [signal.demo_path for signal in settings.reward_signals.values() if isinstance(signal, GAILSettings)]
    paths += [settings.behavioral_cloning.demo_path] if settings.behavioral_cloning else []
    try:
        for path in paths:
            for file in demo_files(path):
                read_demo(file, limit=10)
    except DemoException as error:
        return f"demo_path: {error}"
    return None
