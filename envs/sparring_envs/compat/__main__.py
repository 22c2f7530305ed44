"""Runs a script or a module as Python would, with the import paths of ML-Agents resolving to Sparring."""

import importlib.util
import os
import runpy
import sys
from pathlib import Path
from types import ModuleType

from sparring_envs.compat import install
from sparring_envs.compat.worker import SCRIPT_VARIABLE

USAGE = "usage: python -m sparring_envs.compat (script.py | -m module) [arguments]"


def main(arguments: list[str]) -> None:
    if arguments[:1] in (["-h"], ["--help"]):
        print(f"{USAGE}\n\n{__doc__}")
        return
    if arguments in ([], ["-m"]):
        sys.exit(USAGE)
    install()
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        _run_module(arguments[1])
    else:
        sys.argv = arguments
        _run_script(Path(arguments[0]).absolute())


def _run_module(name: str) -> None:
    try:
        found = importlib.util.find_spec(name)
    except ImportError as error:
        sys.exit(str(error))
    if found is None:
        sys.exit(f"There is no module named {name!r}.\n{USAGE}")
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _run_script(path: Path) -> None:
    if not path.is_file():
        sys.exit(f"There is no script at {path}.\n{USAGE}")
    sys.path[0] = str(path.resolve().parent)
    script = ModuleType("__main__")
    script.__file__ = os.environ[SCRIPT_VARIABLE] = str(path)
    # A process that `multiprocessing` spawns runs the module that this spec names, in place of the script.
    script.__spec__ = importlib.util.find_spec("sparring_envs.compat.worker")
    sys.modules["__main__"] = script
    exec(compile(path.read_bytes(), path, "exec"), vars(script))


if __name__ == "__main__":
    main(sys.argv[1:])
