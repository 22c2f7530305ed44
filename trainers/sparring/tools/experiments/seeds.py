"""`learn --seeds`: one configuration trained with several seeds. Each is an ordinary run, in `NAME/seed-N`."""

import json
import logging
from typing import Any

import attrs

from sparring.base.errors import SparringError
from sparring.base.files import write_for_user
from sparring.base.stored_run import CONFIGURATION, SEEDS, kind_of
from sparring.saving.behavior_folder import behavior_folders
from sparring.saving.run_folder import RunFolder
from sparring.settings.load import to_yaml
from sparring.settings.run import RunSettings
from sparring.tools.experiments.pool import open_pool, require_build
from sparring.training.start import check_files

logger = logging.getLogger(__name__)


def train_seeds(settings: RunSettings, count: int | None, at_once: int | None) -> None:
    """Trains `count` seeds, from the run's seed upwards. A resume goes on with those it has, and adds any more."""
    require_build(settings, "--seeds")
    check_files(settings)
    start = settings.checkpoint_settings
    first = settings.env_settings.seed if settings.env_settings.seed >= 0 else 1
    plan: dict[str, Any] = {"first": first, "count": count, "initialize_from": start.initialize_from}
    failed = []
    with RunFolder(settings) as folder:
        if start.resume and (behavior_folders(folder.path) or kind_of(folder.path) == "search"):
            raise SparringError(f"{folder.path} was not started with --seeds. Leave that out, or use another --run-id.")
        if start.resume and kind_of(folder.path) == "seeds":
            plan = json.loads((folder.path / SEEDS).read_bytes())
            plan["count"] = max(plan["count"], count or 0)
            if settings.env_settings.seed >= 0 and first != plan["first"]:
                logger.warning("The seed %d is ignored: a resume keeps its seeds. A larger --seeds adds more.", first)
        write_for_user(folder.path / SEEDS, json.dumps(plan).encode())
        configuration = to_yaml(settings).encode()
        if not start.resume:  # A resume writes it only once a seed has accepted the settings.
            write_for_user(folder.path / CONFIGURATION, configuration)
        seeds = list(range(plan["first"], plan["first"] + plan["count"]))
        start = attrs.evolve(start, initialize_from=plan["initialize_from"])
        settings = attrs.evolve(settings, checkpoint_settings=start)
        logger.info("Training the seeds %s in %s.", seeds, folder.path)
        with open_pool(settings, folder, at_once, len(seeds)) as pool:
            for name, error, cut_short in pool.run_all([(f"seed-{each}", settings, each) for each in seeds], "seeds"):
                if error:
                    failed.append(name)
                else:
                    write_for_user(folder.path / CONFIGURATION, configuration)
                    logger.info("%s is saved%s.", name, ", before its end" if cut_short else ", and has ended")
    if failed:
        raise SparringError(f"Of {plan['count']} seeds, {', '.join(failed)} failed. --resume tries them again.")
    logger.info("--resume goes on." if pool.stopping else "All seeds have ended. `sparring compare` sums them up.")
