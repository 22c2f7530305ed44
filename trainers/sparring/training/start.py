"""Starts a run, for the command and the function alike. It checks what it can before torch is imported."""

import gc
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sparring.base.errors import SparringError
from sparring.base.extensions import import_class
from sparring.base.stored_run import kind_of
from sparring.settings.behavior import BehaviorSettings, GAILSettings
from sparring.settings.load import to_yaml
from sparring.settings.run import RunSettings
from sparring.training.results import Callback, Results
from sparring_envs import DemoException, SideChannel, __version__
from sparring_envs.demos import read_demos
from sparring_envs.launch import find_build
from sparring_envs.standard.make import import_package, is_standard
from sparring_envs.system import keep_freed_memory, shorten_thread_spinning

if TYPE_CHECKING:
    from sparring.stats.live import Watch
    from sparring.stats.writers import StatsWriter

logger = logging.getLogger(__name__)


def start(
    settings: RunSettings,
    callbacks: Sequence[Callback] = (),
    writers: Sequence["StatsWriter"] = (),
    watch: "Watch | None" = None,
) -> Results:
    """Checks the files that the settings name, imports torch, and trains."""
    logger.debug("The settings are:\n%s", to_yaml(settings))
    _require_single_run(settings)
    check_files(settings)
    shorten_thread_spinning()
    # Last, because torch takes seconds to import, a quarter of them in looking for garbage that is not there.
    collecting = gc.isenabled()
    gc.disable()
    try:
        import torch

        from sparring.stats.writers import installed_writers
        from sparring.training.inference import infer
        from sparring.training.loop import train
        from sparring.training.reporter import Listeners
    finally:
        if collecting:
            gc.enable()
    logger.info("Sparring %s, with torch %s.", __version__, torch.__version__)
    keep_freed_memory()
    run = infer if settings.checkpoint_settings.inference else train
    return run(settings, Listeners(callbacks, [*writers, *installed_writers(settings)], watch))


def _require_single_run(settings: RunSettings) -> None:
    start = settings.checkpoint_settings
    if start.resume or (start.inference and not start.initialize_from):
        if kind_of(start.folder) == "search":
            raise SparringError(f"{start.folder} is a search. Go on with `sparring tune`, or train its best.yaml.")
        if kind_of(start.folder) == "seeds":
            raise SparringError(
                f"{start.folder} has several seeds. `learn --resume` goes on with all. Here, name one, such as "
                f"{start.run_id}/seed-1."
            )


def check_files(settings: RunSettings) -> None:
    """Checks the files that the settings name, before any game starts."""
    # A cluster's nodes may have a build that this machine lacks.
    if not settings.ray_settings.ray_address:
        check_game(settings)
    if not settings.checkpoint_settings.inference:
        check_demos(settings)


def check_game(settings: RunSettings) -> None:
    """Checks that the build or environment package exists, and that the side channels can be imported."""
    env_path = settings.env_settings.env_path
    if env_path is not None:
        if is_standard(env_path):
            import_package(env_path)
        else:
            find_build(env_path)
    for path in settings.env_settings.side_channels or ():
        import_class(path, SideChannel, "side_channels")


def check_demos(settings: RunSettings) -> None:
    """Checks that the demonstrations can be read.

    One file may serve several games, so a demo that only some behaviors need is not an error yet.
    """
    blocks = settings.behaviors or {"default_settings": settings.default_settings or BehaviorSettings()}
    problems = [f"{name}: {problem}" for name, block in blocks.items() if (problem := _demo_problem(block))]
    if len(problems) == len(blocks):
        raise SparringError("\n".join(problems))
    for problem in problems:
        logger.warning("%s", problem)


def _demo_problem(settings: BehaviorSettings) -> str | None:
    paths = [signal.demo_path for signal in settings.reward_signals.values() if isinstance(signal, GAILSettings)]
    if settings.behavioral_cloning:
        paths.append(settings.behavioral_cloning.demo_path)
    if replay_path := getattr(settings.hyperparameters, "demo_path", None):
        paths.append(replay_path)
    try:
        for path in paths:
            read_demos(path, "chw", limit=10)  # Any order will do, since no pixel is used.
    except DemoException as error:
        return f"demo_path: {error}"
    return None
