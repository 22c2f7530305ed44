"""`sparring tune` from end to end: checks the file, runs the search, and writes the best settings."""

import logging
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import yaml

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.files import write_for_user
from sparring.base.stored_run import BEST_SETTINGS, CONFIGURATION, has_begun, kind_of
from sparring.base.terminal import as_table, say, silenced
from sparring.base.text import printable
from sparring.saving.run_folder import RunFolder
from sparring.settings.behavior import AutoSettings
from sparring.settings.block import Block
from sparring.settings.load import changed_keys, load_settings, to_yaml
from sparring.settings.overrides import Overrides
from sparring.settings.run import RunSettings
from sparring.stats.intervals import interval_95, surely_higher
from sparring.tools.experiments.fingerprint import fingerprint
from sparring.tools.experiments.pool import open_pool, require_build
from sparring.tools.experiments.search import (
    NO_SELF_PLAY,
    UNCHANGED,
    Candidate,
    Search,
    describe_overrides,
    describe_score,
    open_study,
)
from sparring.tools.experiments.space import SearchSpace
from sparring.training.start import check_files
from sparring_envs.extras import import_extra

logger = logging.getLogger(__name__)

_SUMMARIES = 20


def tune(
    config: Path,
    flags: Block,
    given: dict[str, Any],
    trials: int,
    steps: int | None,
    behavior: str | None,
    jobs: int | None,
) -> None:
    """Searches from the file `config` with its `flags` and `given` overrides, or goes on with that search."""
    settings = load_settings(config, flags, overrides=given)
    length = _trial_length(settings, steps, behavior)
    import_extra("optuna", "tune")

    def load(overrides: Overrides) -> RunSettings:
        with silenced():  # Its warnings have been shown.
            return load_settings(config, flags, overrides=given | {**overrides})

    def load_trial(overrides: Overrides) -> RunSettings:
        return load(length | {**overrides})

    require_build(settings, "sparring tune")
    check_files(settings)
    base = load_trial({})
    space = SearchSpace(base, lambda each: load_settings(config, flags, overrides=given | {**each}, trying=True))
    start = settings.checkpoint_settings
    seed = max(settings.env_settings.seed, 0)
    resuming = kind_of(start.folder) == "search" and not start.force
    if resuming:
        logger.info("The search in %s goes on.", start.folder)
    elif not start.force and has_begun(start.folder):
        raise SparringError(f"{start.folder} is a run, and no search. Choose another --run-id.")
    stored = [yaml.safe_load(each.read_bytes()) for each in start.folder.glob(CONFIGURATION) if resuming]
    fingerprints = [fingerprint(base, space.ranges, behavior, each) for each in (None, *stored)]
    with (
        RunFolder(attrs.evolve(settings, checkpoint_settings=attrs.evolve(start, resume=resuming))) as folder,
        open_study(folder.path, fingerprints, seed) as study,
        open_pool(settings, folder, jobs) as pool,
    ):
        write_for_user(folder.path / CONFIGURATION, to_yaml(settings).encode())
        pool.shows_summaries = False
        search = Search(study, space, load_trial, pool, behavior, seed)
        search.explore(trials)
        candidates = [] if pool.stopping else search.confirm()
    if pool.stopping:
        logger.info("The search is saved. The same command goes on with it.")
    else:
        _write_best(folder.path / BEST_SETTINGS, load(candidates[0].overrides), candidates, search.has_lessons)


def _trial_length(settings: RunSettings, steps: int | None, behavior: str | None) -> dict[str, Any]:
    """Returns the overrides that give a trial its length, and a curve with enough points to score it by."""
    if behavior and not settings.find_behavior(behavior):
        hint = did_you_mean(behavior, settings.behaviors)
        raise SparringError(f"--behavior is {behavior!r}, but the file has {list(settings.behaviors)}.{hint}")
    blocks = [settings.for_behavior(behavior)] if behavior else settings.blocks
    if any(block.self_play for block in blocks):
        raise SparringError(NO_SELF_PLAY)
    if not steps and any(isinstance(each, AutoSettings) and "max_steps" not in each.written for each in blocks):
        raise SparringError("Under trainer_type: auto a run has no fixed length. Give each trial's with --steps.")
    steps = steps or max(block.max_steps for block in blocks)
    return {"max_steps": steps, "summary_freq": max(steps // _SUMMARIES, 1), "keep_checkpoints": 1}


def _write_best(path: Path, settings: RunSettings, candidates: Sequence[Candidate], by_rank: bool) -> None:
    best = candidates[0]
    if not best.scores:
        raise SparringError("None of the confirming runs has a score. Put right what they say, and run this again.")
    kept = {key: getattr(settings, key) for key in ("default_settings", "behaviors", "environment_parameters")}
    game = {key: changed_keys(getattr(settings, key)) for key in ("env_settings", "engine_settings")}
    for key in ("seed", "base_port"):
        game["env_settings"].pop(key, None)
    heading = f"# Found by `sparring tune`: {describe_overrides(best.overrides) or 'the settings as they were'}\n"
    content = to_yaml({key: block for key, block in (kept | game).items() if block})
    write_for_user(path, (printable(heading, "\n") + content).encode())
    rows = []
    for each in candidates:
        found = None if by_rank else interval_95(each.scores)
        interval = "{:.3f} to {:.3f}".format(*found) if found else ""
        middle = statistics.median_low if by_rank else statistics.fmean  # Lessons have no mean.
        score = describe_score(middle(each.scores), by_rank) if each.scores else "failed"
        rows.append((each.name, score, interval, describe_overrides(each.overrides)))
    say(as_table(("Settings", "Score on fresh seeds", "95% interval", ""), rows))
    (own,) = (each for each in candidates if each.name == UNCHANGED)
    if best is not own and not surely_higher(best.scores, own.scores, 0.05):
        say("These seeds cannot tell the first from the unchanged file.")
    source = settings.checkpoint_settings.initialize_from
    flag = f" --initialize-from {source}" if source else ""
    say(f"The first are in {path}. Train them with: learn {path} --run-id NAME{flag}")
