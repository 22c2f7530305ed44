"""A stored run: its files' names, what kind of run it is, finding it, and asking its trainer to stop. No torch."""

import fnmatch
import re
import shutil
import time
from pathlib import Path
from typing import Literal

from sparring.base.errors import SparringError, did_you_mean, listed
from sparring_envs.system import try_lock

CONFIGURATION = "configuration.yaml"
BEST_SETTINGS = "best.yaml"
LOGS = Path("run_logs")
LOCK = LOGS / "lock"
STOP = LOGS / "stop"
STATUS = LOGS / "training_status.json"
TIMERS = LOGS / "timers.json"
SEEDS = LOGS / "seeds.json"
STUDY = LOGS / "study.db"
NO_CURVES = (
    "The first point comes after summary_freq steps of `learn`. An imitated or distilled run has none, so score it "
    "with `sparring eval`."
)
_WEIGHTS = re.compile(r"\.(pt|onnx|nn)(\.\w+-\d+)?$")


def kind_of(run: Path) -> Literal["run", "seeds", "search"]:
    """Says whether a folder is one run, or holds others: its seeds, or the trials of a search."""
    if (run / STUDY).exists():
        return "search"
    return "seeds" if (run / SEEDS).exists() else "run"


def find_run(results_dir: str | Path, run_id: str, asker: str) -> Path:
    """Returns the folder of an existing run. `asker` is the command or flag that the error names."""
    results = Path(results_dir).expanduser()
    if run_id.strip() and (results / run_id).is_dir():
        return results / run_id
    runs = run_ids(results)
    raise SparringError(
        f"{asker} needs the run {run_id!r}, but {results} has {listed(runs) if runs else 'no runs'}."
        f"{did_you_mean(run_id, runs)} Check the run's name and --results-dir."
    )


def find_trained_run(results_dir: str | Path, name: str, asker: str) -> Path:
    """Returns the folder of a run that a tool is to read, which may also be given as a path. A search is refused."""
    path = Path(name).expanduser()
    is_path = (path / CONFIGURATION).is_file() and not Path(results_dir, name).expanduser().is_dir()
    run = path if is_path else find_run(results_dir, name, asker)
    if kind_of(run) == "search":
        raise SparringError(why_no_checkpoint(run))
    return run


def why_no_checkpoint(run: Path) -> str:
    """Says what a folder without a checkpoint is, and what to do instead."""
    if kind_of(run) == "search":
        return f"{run} is a search. Train its best.yaml, or name its trials, as in {run.name}/trial-1."
    if models := sorted(run.glob("*.onnx")):
        return f"{run} has no checkpoint, but only models. `sparring eval` and `sparring distill` take {models[0]}."
    if _has_any(run, "*.nn"):
        return f"{run} has no checkpoint, but only .nn models of ML-Agents' TensorFlow trainer, which only Unity runs."
    if _has_any(run, "events.out.*"):
        return f"{run} has no checkpoint, but only curves, for `sparring plot` and `sparring compare`."
    return f"{run} has no checkpoint yet. Train first, or name another run."


def curve_folders(run: Path) -> list[Path]:
    """Returns the folders that may have a behavior's curves. Old ML-Agents wrote them into the run's own."""
    own = [run] if _has_any(run, "events.out.*") else []
    return own + sorted(each for each in run.glob("*") if each.is_dir())


def _has_any(folder: Path, *patterns: str) -> bool:
    return any(next(folder.glob(pattern), None) for pattern in patterns)


def has_weights(run: Path) -> bool:
    """Says whether a folder has a checkpoint or a model of its own."""
    return _has_any(run, "*/*.pt", "*.onnx", "*.nn")


def _has_weights_anywhere(folder: Path) -> bool:
    """Says whether there is a checkpoint or a model at any depth, also one that was set aside as damaged."""
    return any(_WEIGHTS.search(each.name) for each in folder.rglob("*"))


def delete_unless_trained(folder: Path) -> bool:
    """Deletes a folder of results unless it holds weights, and says whether it is gone. Nothing else deletes one."""
    if not _has_weights_anywhere(folder):
        shutil.rmtree(folder, ignore_errors=True)
    return not folder.exists()


def has_begun(run: Path) -> bool:
    """Says whether a run, or any of its seeds or trials, has weights or curves."""
    has_curves = _has_any(run, "*/events.out.*", "seed-*/*/events.out.*", "trial-*/*/events.out.*")
    jobs = (each for kind in ("seed", "trial", "confirm") for each in run.glob(f"{kind}-*"))
    return has_weights(run) or has_curves or any(map(_has_weights_anywhere, jobs))


def run_ids(results: Path, depth: int = 4) -> list[str]:
    """Returns the names of the runs in a results folder. One that lies in a further folder has a `/` in its name."""
    names = []
    for folder in sorted(each for each in results.glob("*") if each.is_dir()):
        is_run = _has_any(folder, CONFIGURATION, str(LOGS), "*/events.out.*")
        inner = [] if is_run or depth == 1 else run_ids(folder, depth - 1)
        names += [f"{folder.name}/{name}" for name in inner] or [folder.name]
    return names


def matching_runs(results_dir: str | Path, pattern: str) -> list[str]:
    """Expands `*` in a run's name. The shell looks for patterns in the wrong folder, and on Windows not at all.

    The runs that `--force` has set aside are found only by their own names.
    """
    results = Path(results_dir).expanduser()
    names = run_ids(results) if "*" in pattern else []
    if "/" in pattern:
        names += [f"{name}/{inner.name}" for name in names for inner in _runs_inside(results / name)]
    matches = [name for name in fnmatch.filter(names, pattern) if not re.search(r"\.old-\d+$", name)]
    return matches or [pattern]


def _runs_inside(experiment: Path) -> list[Path]:
    return [each for each in sorted(experiment.iterdir()) if (each / LOGS).is_dir() or seed_folders(each)]


def seed_folders(run: Path) -> list[Path]:
    """Returns the runs inside one that was trained with `--seeds`, in the order of their seeds."""
    found = [each for each in run.glob("seed-*") if each.name[5:].isdecimal() and (each / LOGS).is_dir()]
    return sorted(found, key=lambda each: int(each.name[5:]))


def matching_seeds(results_dir: str | Path, pattern: str, asker: str) -> dict[str, Path]:
    """Returns the folders of the runs that a name or a pattern means, by name. Each seed counts as a run."""
    found: dict[str, Path] = {}
    for name in matching_runs(results_dir, pattern):
        run = find_trained_run(results_dir, name, asker)
        found |= {f"{name}/{seed.name}": seed for seed in seed_folders(run)} or {name: run}
    return found


def is_running(run: Path) -> bool:
    """Says whether a trainer holds the run's lock."""
    if not (run / LOCK).exists():
        return False
    with (run / LOCK).open("ab") as lock:
        return not try_lock(lock)


def stop_run(run: Path) -> None:
    """Asks a run's trainer to stop, and returns once it has saved and let go of the folder."""
    # Asked again and again, since a trainer that is just starting clears old requests.
    while is_running(run):
        (run / STOP).touch()
        time.sleep(0.1)
    (run / STOP).unlink(missing_ok=True)
