"""The learning benchmark: the steps, CPU time and wall-clock time until a trainer's exported model reaches a mark.

    python -m scripts.measure.learning [GAME ...] [--trainers auto tuned peer] [--seeds 1 2 3] [--plot FILE]

`auto` has no keys. `tuned` is the game's own file through Sparring: Unity's for its games, which needs the sample
files. `peer` is that file through ML-Agents 1.1.0. `earlier` is another release's `auto`.

Each launches the practice player as it would a build. At growing
numbers of steps the run is paused, and its newest .onnx, or the best one for `auto`, is scored on fresh episodes. The
last is scored with deterministic actions too. Times
leave out the pauses, and include the game and the start. Each score is appended to the results, and a run that has
ended there is not repeated. For wall-clock times, run nothing else meanwhile.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml

from scripts.measure.yardsticks import NAMES, UNITY_GAMES, yardstick
from sparring.saving.checkpoint import read_checkpoint
from support.samples import ROOT
from support.side_by_side import SPARRING, earlier_command, launch_flags, peer_command

RESULTS = Path(__file__).parent / "results" / "learning.jsonl"
TRAINERS = "auto", "tuned", "peer", "earlier"
AUTO = "auto", "earlier"
RUN_KEYS = "game", "trainer", "seed", "pace"
FEW, MANY = 20, 100
"""The episodes of a score."""


def config_of(stick, trainer, max_steps=math.inf):
    """The trainer's settings, which only have the checkpoints' interval changed. `max_steps` keeps `auto` going."""
    block = {"trainer_type": "auto"} | ({"max_steps": int(max_steps)} if max_steps < math.inf else {})
    if trainer not in AUTO:
        tuned = yaml.safe_load(stick.tuned.read_text())
        block = tuned.get("default_settings") or next(iter(tuned["behaviors"].values()))
    return {"default_settings": block | {"checkpoint_interval": stick.interval}}


class Training:
    """A trainer's process with its game, and the time that they have had."""

    def __init__(self, command, folder):
        self._folder = folder
        with (folder / "log").open("w") as log:
            self._process = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        self._started = time.monotonic()
        self._cpu_seconds = {}

    def has_ended(self):
        if self._process.poll():
            sys.exit(f"The trainer failed:\n{(self._folder / 'log').read_text()[-3000:]}")
        return self._process.returncode == 0

    def times(self):
        self._to_each(lambda each: self._cpu_seconds.update({each.pid: sum(each.cpu_times()[:2])}))
        seconds = time.monotonic() - self._started
        return {"cpu_seconds": round(sum(self._cpu_seconds.values())), "seconds": round(seconds, 1)}

    def newest(self):
        """The step and path of the latest exported model. One that may still be being written does not count."""
        found = [(0, None)]
        for path in self._folder.glob("results/*/*/*-[0-9]*.onnx"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > 0.2:
                    found.append((int(path.stem.rpartition("-")[2]), path))
        return max(found)

    @contextmanager
    def paused(self):
        began = time.monotonic()
        self._to_each(psutil.Process.suspend)
        yield
        self._to_each(psutil.Process.resume)
        self._started += time.monotonic() - began

    def kill(self):
        self._to_each(psutil.Process.kill)
        self._process.wait()

    def _to_each(self, act):
        with suppress(psutil.NoSuchProcess):
            for each in (self._process, *self._process.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    act(each)


def score_model(stick, model, is_last):
    """A model that is far from the mark plays few episodes, since its own are the longest."""
    is_near = is_last or (sampled := stick.score(stick.game, model, False, FEW)) >= stick.mark - abs(stick.mark) / 4
    episodes = MANY if is_near else FEW
    if is_near:
        sampled = stick.score(stick.game, model, False, episodes)
    score = {"sampled": round(sampled, 3), "episodes": episodes}
    if is_near and stick.against_unity:
        score["against_unity"] = round(stick.against_unity(stick.game, model, False, episodes), 3)
    return score


def shares_of_steps(model, steps):
    """The gradient steps and the judge's steps for each agent step, up to the checkpoint of an exported model."""
    checkpoint = read_checkpoint(model.with_suffix(".pt"))
    counts = {"ratio": checkpoint.learned["optimizer.steps"], "judging": checkpoint.progress["judged_steps"]}
    return {name: round(float(count) / steps, 3) for name, count in counts.items()}


def scores(training, folder, stick, trainer, options):
    """Yields a point of the curve whenever the steps have grown enough. The last one says what ended the run."""
    due = stick.interval
    while True:
        time.sleep(0.25)
        times, ended = training.times(), training.has_ended()
        steps, model = training.newest()
        limits = {
            "itself": ended,
            "steps": steps >= options.steps,
            "time": times["cpu_seconds"] >= 60 * options.minutes,
            "clock": times["seconds"] >= options.seconds,
        }
        end = next((name for name, reached in limits.items() if reached), None)
        if not end and steps < 0.99 * due:
            continue
        if not model:
            sys.exit(f"The run of {trainer} ended before its first checkpoint. Give it more --minutes.")
        with training.paused(), tempfile.TemporaryDirectory() as apart:
            score = shares_of_steps(model, steps) if trainer == "auto" else {}
            best = folder.glob("results/*/*-best.onnx") if trainer in AUTO else iter(())
            model = Path(shutil.copy(next(best, model), Path(apart, "model.onnx")))
            score |= score_model(stick, model, is_last=bool(end))
            if score["sampled"] >= stick.mark and not options.past_mark:
                end = "mark"
            if end:
                score["deterministic"] = round(stick.score(stick.game, model, True, MANY), 3)
        yield {"steps": steps, **score, **times, "end": end}
        if end:
            return
        due = steps * options.growth


def program_of(trainer, options):
    if trainer == "earlier":
        return earlier_command(options.earlier)
    return peer_command(options.peer) if trainer == "peer" else SPARRING


def measure(run, options):
    stick, trainer = yardstick(run["game"]), run["trainer"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "config.yaml").write_text(
            yaml.safe_dump(config_of(stick, trainer, options.steps if options.past_mark else math.inf))
        )
        game = ["--game", *stick.game.split(), *(["--pace", run["pace"]] if run["pace"] else [])]
        game += ["--agents", stick.agents] if stick.agents else []
        training = Training([*program_of(trainer, options), "config.yaml", *launch_flags(game, run["seed"])], folder)
        try:
            for index, point in enumerate(scores(training, folder, stick, trainer, options)):
                print(*run.values(), point, flush=True)
                with options.results.open("a") as file:
                    print(json.dumps(run | {"index": index} | point), file=file)
        finally:
            training.kill()
        if options.keep:
            name = "-".join(str(each) for each in run.values() if each)
            shutil.copytree(next(folder.glob("results/*")), options.keep / name, dirs_exist_ok=True)


def read_curves(path):
    """Each run's points, by its `RUN_KEYS`. Of a run that was begun again, only the last attempt counts."""
    curves = {}
    for point in map(json.loads, path.read_text().splitlines()) if path.exists() else ():
        key = tuple(point[each] for each in RUN_KEYS)
        curves[key] = [*curves.get(key, [])[: point["index"]], point]
    return curves


def is_done(curve, options):
    """A run that was cut is done unless it is now allowed more."""
    last = curve[-1] if curve else {"end": None}
    return bool(last["end"]) and not (
        (last["end"] == "time" and last["cpu_seconds"] < 60 * options.minutes)
        or (last["end"] == "clock" and last["seconds"] < options.seconds)
        or (last["end"] == "steps" and last["steps"] < options.steps)
    )


def describe(curves, mark):
    """The median seed's first point at the mark, or else where it stood in the end."""
    points = [next((each for each in curve if each["sampled"] >= mark), curve[-1]) for curve in curves]
    order = sorted(points, key=lambda each: (each["steps"] if each["sampled"] >= mark else math.inf, -each["sampled"]))
    point = order[len(order) // 2]
    reached = sum(each["sampled"] >= mark for each in points)
    return (
        f"{reached} of {len(points)} seeds reached {mark:g}. The median one has {point['sampled']:g} at "
        f"{point['steps']:,} steps, {point['cpu_seconds']:,} CPU seconds and {point['seconds']:,} seconds"
    )


def plot(curves, path):
    """Draws `curves[game][trainer]`, with a line for each seed."""
    from matplotlib.figure import Figure

    columns = min(3, len(curves))
    rows = math.ceil(len(curves) / columns)
    figure = Figure((3.6 * columns, 2.8 * rows), layout="constrained")
    for place, (game, trainers) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(rows, columns, place, title=game, xlabel="agent steps", ylabel="score", xscale="log")
        for trainer, seeds in trainers.items():
            for index, curve in enumerate(seeds):
                steps, values = ([point[key] for point in curve] for key in ("steps", "sampled"))
                style = {"color": f"C{TRAINERS.index(trainer)}", "label": None if index else trainer}
                axes.plot(steps, values, ".-", **style)
        axes.axhline(yardstick(game).mark, color="grey", linewidth=0.8)
        axes.tick_params("x", which="minor", labelbottom=False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, fontsize="small")
    figure.savefig(path, dpi=80)


def parse(argv):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("games", nargs="*", metavar="GAME", help=f"any of {', '.join(NAMES)} (default: the first six)")
    add("--trainers", nargs="+", default=["auto", "tuned"], choices=TRAINERS, help="default: auto tuned")
    add("--seeds", nargs="*", type=int, default=[1, 2, 3], help="default: 1 2 3. With none, it only reports")
    add("--pace", type=int, metavar="N", help="the game runs at most N agent steps a second")
    add("--peer", metavar="VENV", help="the virtual environment of ML-Agents 1.1.0")
    add("--earlier", type=Path, metavar="FOLDER", help="a checkout of another release")
    add("--steps", type=float, default=math.inf, metavar="N", help="cut each run at N steps")
    add("--minutes", type=float, default=60, metavar="N", help="cut each run after N minutes of CPU (default: 60)")
    add("--seconds", type=float, default=math.inf, metavar="N", help="cut each run after N seconds by the clock")
    add(
        "--growth",
        type=float,
        default=1.25,
        metavar="X",
        help="the ratio of steps between scores (default: 1.25)",
    )
    add("--past-mark", action="store_true", help="go on once the mark is reached, and up to --steps")
    add("--keep", type=Path, metavar="FOLDER", help="keep each run's results there")
    add("--results", type=Path, default=RESULTS, metavar="FILE")
    add("--plot", type=Path, metavar="FILE", help="draw the curves")
    options = parser.parse_args(argv)
    if unknown := set(options.games) - set(NAMES):
        parser.error(f"unknown game {unknown.pop()!r}; choose from {', '.join(NAMES)}")
    for trainer in {"peer", "earlier"}.intersection(options.trainers):
        if options.seeds and not getattr(options, trainer):
            parser.error(f"the trainer `{trainer}` needs --{trainer}")
    return options


def main(argv=None):
    options = parse(argv)
    # The player imports the standard tasks from the checkout.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    shown = {}
    for game in options.games or UNITY_GAMES:
        stick = yardstick(game)
        for trainer in options.trainers:
            if options.seeds and trainer not in AUTO and not (stick.tuned and stick.tuned.is_file()):
                print(f"{game}, {trainer}: there is no tuned file{f' at {stick.tuned}' if stick.tuned else ''}")
                continue
            for seed in options.seeds:
                key = game, trainer, seed, options.pace
                if not is_done(read_curves(options.results).get(key), options):
                    measure(dict(zip(RUN_KEYS, key, strict=True)), options)
            kept = read_curves(options.results)
            if curves := [kept[key] for key in kept if key[:2] == (game, trainer) and key[3] == options.pace]:
                shown.setdefault(game, {})[trainer] = curves
                print(f"{game}, {trainer}: {describe(curves, stick.mark)}", flush=True)
    if options.plot and shown:
        plot(shown, options.plot)


if __name__ == "__main__":
    main()
