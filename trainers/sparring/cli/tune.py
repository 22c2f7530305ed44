"""Search for better settings, and write them to best.yaml in the run's folder."""

import argparse
import logging
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.files import write_for_user
from sparring.base.stored_run import STUDY, has_begun
from sparring.base.terminal import as_table, say, silenced
from sparring.base.text import printable
from sparring.cli.arguments import (
    GAME_KEYS,
    add_jobs,
    add_new_run,
    add_results_dir,
    add_set,
    add_setting_flags,
    positive,
    typed_settings,
)
from sparring.settings.behavior import AutoSettings
from sparring.settings.flags import FLAGS, flag_block
from sparring.settings.load import changed_keys, load_settings, to_yaml
from sparring.settings.overrides import Overrides, read_overrides
from sparring.settings.run import RunSettings
from sparring.stats.intervals import interval_95, surely_higher
from sparring.tools.experiments.fingerprint import fingerprint
from sparring.training.start import check_files
from sparring_envs.extras import import_extra

if TYPE_CHECKING:
    from sparring.tools.experiments.search import Candidate

logger = logging.getLogger(__name__)

_SUMMARIES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", metavar="CONFIG", help="The YAML file to start from. Its `search_space` replaces the trainer's.")
    add_new_run(parser)
    add("--trials", type=positive, default=20, metavar="N", help="Trials in all. The same command resumes a search.")
    add("--steps", type=positive, metavar="N", help="The steps of each trial. Default: the file's max_steps.")
    add("--behavior", metavar="NAME", help="The behavior whose return counts. Default: the mean of all.")
    add("--resume", action="store_true", help="No effect: a search that exists is always resumed.")
    add_set(parser)
    add_jobs(parser)
    add_results_dir(parser)
    others = [key for key, (section, _) in FLAGS.items() if section in ("torch_settings", "ray_settings")]
    add_setting_flags(parser, [*GAME_KEYS, "initialize_from", *others], "as for learn")


def run(arguments: argparse.Namespace) -> None:
    config, given = Path(arguments.config).expanduser(), read_overrides(arguments.set)
    flags = flag_block(typed_settings(arguments) | {"resume": False})
    settings = load_settings(config, flags, overrides=given)
    length = _trial_length(settings, arguments)
    import_extra("optuna", "tune")
    from sparring.saving.run_folder import RunFolder
    from sparring.tools.experiments.pool import open_pool, require_build
    from sparring.tools.experiments.search import Search, open_study
    from sparring.tools.experiments.space import SearchSpace

    def load(overrides: Overrides) -> RunSettings:
        with silenced():  # Its warnings have been shown.
            return load_settings(config, flags, overrides=given | {**overrides})

    def load_trial(overrides: Overrides) -> RunSettings:
        return load(length | {**overrides})

    require_build(settings, "sparring tune")
    check_files(settings)
    space = SearchSpace(
        load_trial({}), lambda each: load_settings(config, flags, overrides=given | {**each}, trying=True)
    )
    start, seed = settings.checkpoint_settings, max(settings.env_settings.seed, 0)
    if resuming := (start.folder / STUDY).exists() and not start.force:
        logger.info("The search in %s goes on.", start.folder)
    elif not start.force and has_begun(start.folder):
        raise SparringError(f"{start.folder} is a run, and no search. Choose another --run-id.")
    with (
        RunFolder(attrs.evolve(settings, checkpoint_settings=attrs.evolve(start, resume=resuming))) as folder,
        open_study(folder.path, fingerprint(load_trial({}), space.ranges, arguments.behavior), seed) as study,
        open_pool(settings, folder, arguments.jobs) as pool,
    ):
        write_for_user(folder.path / "configuration.yaml", to_yaml(settings).encode())
        pool.shows_summaries = False
        search = Search(study, space, load_trial, pool, arguments.behavior, seed)
        search.explore(arguments.trials)
        candidates = [] if pool.stopping else search.confirm()
    if pool.stopping:
        logger.info("The search is saved. The same command goes on with it.")
    else:
        _write_best(folder.path / "best.yaml", load(candidates[0].overrides), candidates)


def _trial_length(settings: RunSettings, arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the overrides that give a trial its length, and a curve with enough points to score it by."""
    if arguments.behavior and not settings.find_behavior(arguments.behavior):
        hint = did_you_mean(arguments.behavior, settings.behaviors)
        raise SparringError(f"--behavior is {arguments.behavior!r}, but the file has {list(settings.behaviors)}.{hint}")
    blocks = [settings.for_behavior(arguments.behavior)] if arguments.behavior else settings.blocks
    if any(block.self_play for block in blocks):
        raise SparringError(
            "Under self-play a return does not tell how good a policy is, so there is nothing to search by. Train a "
            "few variants with --set, and play them against each other with `sparring tournament`."
        )
    if not arguments.steps and any(
        isinstance(each, AutoSettings) and "max_steps" not in each.written for each in blocks
    ):
        raise SparringError("Under trainer_type: auto a run has no fixed length. Give each trial's with --steps.")
    steps = arguments.steps or max(block.max_steps for block in blocks)
    return {"max_steps": steps, "summary_freq": max(steps // _SUMMARIES, 1), "keep_checkpoints": 1}


def _write_best(path: Path, settings: RunSettings, candidates: Sequence["Candidate"]) -> None:
    from sparring.tools.experiments.search import UNCHANGED, describe_overrides

    best = candidates[0]
    if not best.scores:
        raise SparringError("None of the confirming runs has a score. Put right what they say, and run this again.")
    kept = {
        key: value
        for key in ("default_settings", "behaviors", "environment_parameters")
        if (value := getattr(settings, key))
    }
    game = {key: changed_keys(getattr(settings, key)) for key in ("env_settings", "engine_settings")}
    for key in ("seed", "base_port"):
        game["env_settings"].pop(key, None)
    heading = f"# Found by `sparring tune`: {describe_overrides(best.overrides) or 'the settings as they were'}\n"
    write_for_user(
        path, (printable(heading, "\n") + to_yaml(kept | {key: each for key, each in game.items() if each})).encode()
    )
    rows = []
    for each in candidates:
        interval = "{:.3f} to {:.3f}".format(*found) if (found := interval_95(each.scores)) else ""
        score = f"{statistics.fmean(each.scores):.3f}" if each.scores else "failed"
        rows.append((each.name, score, interval, describe_overrides(each.overrides)))
    say(as_table(("Settings", "Score on fresh seeds", "95% interval", ""), rows))
    (own,) = (each for each in candidates if each.name == UNCHANGED)
    if best is not own and not surely_higher(best.scores, own.scores, 0.05):
        say("These seeds cannot tell the first from the unchanged file.")
    source = settings.checkpoint_settings.initialize_from
    flag = f" --initialize-from {source}" if source else ""
    say(f"The first are in {path}. Train them with: learn {path} --run-id NAME{flag}")
