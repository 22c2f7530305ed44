"""Runs `learn` as a user does, in the test's own folder, and reads what it leaves."""

import contextlib
import io
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml

from sparring.cli import tools
from sparring.cli.learn import main
from support import odd_player, planted_player, warm
from support.samples import ROOT
from support.side_by_side import free_ports, is_alive

RUN = Path("results/ppo")
PLAYING = ("eval", "doctor", "record", "distill", "explain", "tournament", "tune", "skills", "export")


class Result(NamedTuple):
    code: int
    text: str


def tiny(trainer="ppo", **changes):
    """A behavior's block that is over in a moment. Nested blocks of `changes` are merged."""
    block = {
        "trainer_type": trainer,
        "hyperparameters": {"batch_size": 16, "buffer_size": 1000 if trainer in ("sac", "dac") else 64},
        "network_settings": {"hidden_units": 16, "num_layers": 1},
        "max_steps": 300,
        "time_horizon": 8,
        "summary_freq": 100,
    }
    if trainer in ("sac", "dac"):
        block["hyperparameters"]["steps_per_update"] = 10
    if trainer == "dac":
        block["hyperparameters"] |= {"buffer_init_steps": 20, "critic_units": 16}
        block["threaded"] = False
    return block | {
        key: block[key] | value if isinstance(block.get(key), dict) else value for key, value in changes.items()
    }


def odd_build(player=odd_player, name="odd game", last=""):
    """`last` is an argument that it always gets."""
    path = Path(name + (".bat" if sys.platform == "win32" else ".x86_64")).resolve()
    start = f'"{sys.executable}" "{player.__file__}"'
    path.write_text(f"@{start} %* {last}\n" if sys.platform == "win32" else f'#!/bin/sh\nexec {start} "$@" {last}\n')
    path.chmod(0o755)
    return str(path)


def arguments(config, flags, plan):
    """`config` is a whole file, one block for every behavior, or None. With a `plan`, the odd player is the game."""
    found = ["--base-port", free_ports(4), "--seed", 1, "--torch-device", "cpu", *flags]
    if config is not None:
        whole = config if config.keys() & {"behaviors", "default_settings"} else {"default_settings": config}
        Path("config.yaml").write_text(yaml.safe_dump(whole, sort_keys=False))
        found.insert(0, "config.yaml")
    return list(map(str, found + game_flags(plan)))


def game_flags(plan):
    if plan is None:
        return []
    Path("plan.json").write_text(json.dumps(plan))
    player = planted_player if plan.keys() & {"side", "planted"} else odd_player
    return ["--env", odd_build(player), "--env-args", "plan.json"]


def call(command, argv):
    output, code = io.StringIO(), 0
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            command(list(map(str, argv)))
        except SystemExit as stop:
            code = stop.code
    return Result(code, output.getvalue())


def learn(config, *flags, plan=None, code=0):
    """In this process, which saves importing torch again. Returns what it printed."""
    result = call(main, arguments(config, flags, plan))
    assert result.code == code, result.text
    return result.text


def tool(*argv, plan=None, code=0):
    """Runs `sparring`. Those tools that play get free ports, and with a `plan`, its player."""
    if argv[0] in PLAYING:
        argv = (argv[0], "--base-port", free_ports(4), "--seed", 7, *argv[1:])
    result = call(tools.main, [*argv, *game_flags(plan)])
    assert result.code == code, result.text
    return result.text


def figures(command, *argv, plan=None):
    """What a tool prints with --json."""
    text = tool(command, "--json", *argv, plan=plan)
    return json.JSONDecoder().raw_decode(text, text.index("{\n"))[0]


def evaluate(*argv):
    """Each behavior's figures."""
    return figures("eval", *argv)["behaviors"]


def tuned(game, **changes):
    """The file in config/ for a practice game."""
    config = yaml.safe_load((ROOT / f"config/{game}.yaml").read_text())
    return {"behaviors": {name: block | changes for name, block in config["behaviors"].items()}}


@contextlib.contextmanager
def learning(config, *flags, plan=None, prefix=(), cold=False):
    """In a process of its own, with its output in the file `output`. A `cold` one starts and ends Python itself."""
    with open("output", "w") as output:
        command = [*prefix, sys.executable, "-m", "sparring", *arguments(config, flags, plan)]
        process = (subprocess.Popen if cold else warm.popen)(command, stdout=output, stderr=subprocess.STDOUT)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, Path("output").read_text() if Path("output").exists() else "timed out"
        time.sleep(0.02)


def wait_for_output(text, times=1):
    wait_until(lambda: Path("output").read_text().count(text) >= times)


def players():
    return [int(line) for line in Path("pids").read_text().split()]


def players_are_gone():
    return not any(map(is_alive, (each for each in psutil.process_iter() if each.pid in players())))


def events(behavior="Odd", run=RUN):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return EventAccumulator(str(run / behavior)).Reload()


def scalars(behavior="Odd", run=RUN):
    """By tag, then by step."""
    found = events(behavior, run)
    return {tag: {each.step: each.value for each in found.Scalars(tag)} for tag in found.Tags()["scalars"]}


def checkpoint(behavior="Odd", run=RUN):
    from sparring.saving.checkpoint import read_checkpoint

    return read_checkpoint(run / behavior / "checkpoint.pt")


def snapshot(folder=RUN):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
