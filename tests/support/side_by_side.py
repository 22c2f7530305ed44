"""Runs Sparring or ML-Agents, the peer, on a practice player."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml

SPARRING = [sys.executable, "-m", "sparring"]
PLAYER = shutil.which("sparring-practice", path=str(Path(sys.executable).parent))


def earlier_command(checkout):
    """The trainer in another checkout. It is not found by PYTHONPATH, since the player is to be today's."""
    paths = [str(Path(checkout, each).absolute()) for each in ("envs", "trainers")]
    code = f"import runpy, sys; sys.path[:0] = {paths}; runpy.run_module('sparring', {{}}, '__main__')"
    return [sys.executable, "-c", code]


def peer_command(venv):
    command = shutil.which("mlagents-learn", path=f"{venv}/bin") or shutil.which(f"{venv}/Scripts/mlagents-learn")
    if not command:
        sys.exit(f"There is no mlagents-learn in {venv}. Give the virtual environment of ML-Agents 1.1.0.")
    return [command]


def free_ports(count):
    """The first of `count` neighbouring ports that are free."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first:
            port = first.getsockname()[1]
            try:
                for offset in range(1, count):
                    socket.create_server(("127.0.0.1", port + offset)).close()
            except (OSError, OverflowError):
                continue
        return port


def launch_flags(player_args, seed, games=1):
    """The flags with which either trainer launches the practice player as it would a build."""
    flags = ["--env", PLAYER, "--seed", seed, "--num-envs", games, "--base-port", free_ports(games)]
    flags += ["--torch-device", "cpu", "--max-lifetime-restarts", 0, "--timeout-wait", 600]
    return [*map(str, flags), "--env-args", *map(str, player_args)]


def train(trainer, config, player_args, seed=0, games=1, timeout=3600, inspect=None):
    """Trains until the player quits or `max_steps`. Returns the players' reports and the peak memory in bytes.

    `inspect` is given the run's folder, and what it returns joins each report.
    """
    with tempfile.TemporaryDirectory() as scratch, open(f"{scratch}/log", "w+") as log:
        Path(scratch, "config.yaml").write_text(yaml.safe_dump(config))
        flags = launch_flags([*player_args, "--report", f"{scratch}/report-{{port}}.json"], seed, games)
        started, peak = time.time(), 0
        command = [*trainer, "config.yaml", *flags]
        variables = os.environ | {"XDG_STATE_HOME": scratch}  # Or each report's path would leave a record at home.
        process = psutil.Popen(command, cwd=scratch, env=variables, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            peak = max(peak, trainer_memory(process))
            if time.time() - started > timeout:
                process.terminate()
            time.sleep(0.5)
        reports = [json.loads(file.read_text()) for file in Path(scratch).glob("report-*.json")]
        if len(reports) != games or not all(report["steps"] for report in reports):
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()[-3000:]}")
        counts = inspect(Path(scratch, "results", "ppo")) if inspect else {}
    for report in reports:
        report |= counts
        report["start_up_seconds"] = report["first_action_at"] - started
    return reports, peak


def trainer_memory(process):
    """The trainer and its workers, without the players. Pages that a fork shares count once, where known."""
    total = 0
    try:
        for each in (process, *process.children(recursive=True)):
            if "--mlagents-port" not in each.cmdline():
                memory = each.memory_full_info() if sys.platform == "linux" else each.memory_info()
                total += getattr(memory, "pss", memory.rss)
    except psutil.Error:
        pass
    return total


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
