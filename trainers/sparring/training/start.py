"""From settings to a finished run, for the command and the function alike."""

import gc
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sparring.settings.load import to_yaml
from sparring.settings.run import RunSettings
from sparring.training.checks import check_files
from sparring.training.outcome import Callback, Results
from sparring_envs import __version__
from sparring_envs.system import keep_freed_memory

if TYPE_CHECKING:
    from sparring.stats.writers import StatsWriter

logger = logging.getLogger(__name__)


def start(settings: RunSettings, callbacks: Sequence[Callback] = (), writers: Sequence["StatsWriter"] = ()) -> Results:
    logger.debug("The settings are:\n%s", to_yaml(settings))
    check_files(settings)
    # Last, because torch takes seconds to import, a quarter of them in looking for garbage that is not there.
    collecting = gc.isenabled()
    gc.disable()
    try:
        import torch

        from sparring.stats.writers import installed_writers
        from sparring.training.loop import train
        from sparring.training.reporter import Audience
    finally:
        if collecting:
            gc.enable()
    logger.info("Sparring %s, with torch %s.", __version__, torch.__version__)
    keep_freed_memory()
    return train(settings, Audience(callbacks, [*writers, *installed_writers(settings)]))
