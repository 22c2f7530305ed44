"""What can be found wrong with the files that the settings name, before any game starts."""

import logging

from sparring.errors import SparringError
from sparring.settings.behavior import BehaviorSettings, GAILSettings
from sparring.settings.run import RunSettings
from sparring_envs import DemoException, read_demo
from sparring_envs.demos import demo_files
from sparring_envs.launch import find_build

logger = logging.getLogger(__name__)


def check_files(settings: RunSettings) -> None:
    if settings.env_settings.env_path is not None:
        find_build(settings.env_settings.env_path)
    if not settings.checkpoint_settings.inference:
        check_demos(settings)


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
