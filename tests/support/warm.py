"""Starts players and trainers as forks of a process that has done their imports, which take longer than most tests.

Each is still a process of its own, with its own folder, variables, signals and exit status. What a fork starts in turn
is started as usual, and so is everything on systems other than Linux, where a fork after these imports is not safe.
"""

import atexit
import gc
import multiprocessing
import os
import runpy
import shlex
import signal
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path

_IMPORTS = ["sparring.cli.learn", "sparring.training.loop", "sparring_envs.practice.cli", "numpy.random", "pkgutil"]
_MODULES = ("sparring", "sparring.tools.experiments.worker", "sparring_envs.practice")
_PLAYERS = [str(Path(__file__).with_name(name)) for name in ("odd_player.py", "planted_player.py")]
_PATH = sys.path.copy()
_PYTHONPATH = os.environ.get("PYTHONPATH")


def popen(command, **options):
    """Stands for `subprocess.Popen`, for a command whose two outputs go to one file."""
    options["env"] = options.get("env") or dict(os.environ)
    if sys.platform == "linux" and options["env"].get("PYTHONPATH") == _PYTHONPATH:
        program, *words = (word for word in _through_script(command) if word != "-P")
        is_known = words and (words[0] in _PLAYERS or (words[0] == "-m" and words[1] in _MODULES))
        if program == sys.executable and is_known:
            return Fork(words, **options)
    return subprocess.Popen(command, **options)


def _through_script(command):
    """Returns what a build from `odd_build` would run, and any other command as it is."""
    path = Path(command[0])
    if path.suffix == ".x86_64" and os.access(path, os.X_OK):
        lines = path.read_bytes().splitlines()
        if len(lines) == 2 and lines[1].startswith(f'exec "{sys.executable}"'.encode()):
            words = shlex.split(os.fsdecode(lines[1]))[1:]
            return [each for word in words for each in (command[1:] if word == "$@" else [word])]
    return command


class Fork:
    """Runs Python with the arguments `words`. It has the part of `Popen` that the product and the tests use."""

    def __init__(self, words, env, stdout, cwd=".", start_new_session=False, **_):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_IMPORTS)
        # A connection is the one kind of descriptor that multiprocessing hands to a child.
        with Connection(os.dup(stdout.fileno() if stdout else 1)) as output:
            arguments = words, _PATH, dict(env), output, cwd, start_new_session
            self._process = context.Process(target=_run, args=arguments)
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self._process.kill()


def _run(words, path, variables, output, folder, new_session):
    gc.freeze()  # Or the collector would copy every page of the imports.
    os.chdir(folder)
    if new_session:
        os.setsid()
    for descriptor in (1, 2):
        os.dup2(output.fileno(), descriptor)
    output.close()
    os.environ.clear()
    os.environ.update(variables)
    try:
        if words[0] == "-m":
            sys.path[:] = [os.getcwd(), *path]
            sys.argv = words[1:]
            runpy.run_module(words[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = words
            runpy.run_path(words[0], run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # multiprocessing leaves without them.
