"""Runs a command in this checkout's own environment, .venv, which it first sets up from requirements.lock.

python scripts/run.py learn config/Balance.yaml --env practice:Balance --run-id first
python scripts/run.py pytest
"""

import ctypes
import hashlib
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if sys.platform == "win32" else "bin")
PRODUCT_COMMANDS = ("learn", "sparring", "sparring-practice", "tensorboard", "pip")
NEWEST_PYTHON = (3, 14)
TORCHS_LONGEST_PATH = 190
"""Counted from .venv."""
EXTRAS = {
    "gym": rb"\bgym:",
    "hub": rb"^sparring pu(sh|ll) ",
    "pettingzoo": rb"\bpettingzoo:",
    "ray": rb"--ray|\bray_address: *(?!null)\S",
    "tune": rb"^sparring tune ",
}
"""Each extra, and the words that ask for it."""


def extras_for(command):
    """Returns the extras that a command needs. The trainer's own commands need one only if they name it."""
    if command[0] not in PRODUCT_COMMANDS:
        return {"all"}
    # A YAML file can name the game or the cluster too.
    files = [Path(word) for word in command if word.endswith((".yaml", ".yml")) and os.path.isfile(word)]
    words = b" ".join([*map(os.fsencode, command), *(path.read_bytes() for path in files)])
    return {extra for extra, sign in EXTRAS.items() if re.search(sign, words)}


def obstacle(python, system, machine, macos, longest_path):
    """Returns why the locked packages cannot be installed here, with the way out, or None if nothing is known to.

    `longest_path` is the length that a path may have, less that of this checkout's .venv.
    """
    unlocked = "Or run `pip install .` in a virtual environment, which takes whatever versions exist for this machine."
    if python > NEWEST_PYTHON:
        newest = ".".join(map(str, NEWEST_PYTHON))
        return f"The locked packages have no builds for Python {python[0]}.{python[1]}. Use {newest}. {unlocked}"
    if system == "darwin" and machine == "x86_64":
        return (
            "PyTorch has no build for Intel Macs that is new enough. On Apple silicon, this Python runs under Rosetta: "
            "install an arm64 one. On an Intel Mac, take torch from conda-forge, and then run `pip install .`."
        )
    if system == "darwin" and macos < 14:
        return f"The locked packages need macOS 14, and this is macOS {macos}. Update it. {unlocked}"
    if system == "win32" and machine == "arm64":
        return "PyTorch and grpcio are not both on PyPI for Windows on ARM. Use an x64 Python, which Windows emulates."
    if longest_path < TORCHS_LONGEST_PATH:
        return (
            f"{VENV} is so deep that torch's files would pass Windows' limit of 260 characters for a path. Move this "
            "folder nearer to the drive's root, such as C:\\sparring, or turn on LongPathsEnabled in the registry."
        )
    return None


def obstacle_here():
    limit = 32_767
    if sys.platform == "win32":
        are_enabled = getattr(ctypes.windll.ntdll, "RtlAreLongPathsEnabled", lambda: 0)
        limit = limit if are_enabled() & 0xFF else 259
    machine = sysconfig.get_platform().rpartition("-")[2] if sys.platform == "win32" else platform.machine()
    macos = int(platform.mac_ver()[0].partition(".")[0] or 0)
    return obstacle(tuple(sys.version_info[:2]), sys.platform, machine, macos, limit - len(str(VENV)))


def set_up(extras):
    """Installs Sparring with `extras`, unless it is there already, from the same dependencies and folder."""
    recipe = b"".join((ROOT / name).read_bytes() for name in ("requirements.lock", "pyproject.toml", "setup.py"))
    wanted = hashlib.sha256(recipe + os.fsencode(ROOT)).hexdigest()
    stamp = VENV / "installed"
    found, *installed = (stamp.read_text().split() if stamp.exists() else None) or [None]
    if found == wanted and ("all" in installed or extras <= set(installed)):
        return
    extras = sorted({*extras, *installed})
    target = f".[{','.join(extras)}]" if extras else "."
    print(f"Installing Sparring{target[1:]} into {VENV}. The first time, this takes some minutes.", flush=True)
    venv.create(VENV, with_pip=True, symlinks=sys.platform != "win32")
    install = ["-m", "pip", "install", "--disable-pip-version-check", "--only-binary", ":all:", "--no-compile"]
    if subprocess.call([PROGRAMS / "python", *install, "-c", "requirements.lock", "-e", target], cwd=ROOT):
        cause = obstacle_here() or "pip says why above. Check the network and the free space, and run this again."
        sys.exit(f"The installation failed. {cause}")
    stamp.write_text(" ".join([wanted, *extras]))


def main(command):
    if tuple(sys.version_info) < (3, 10):
        sys.exit(f"Sparring needs Python 3.10 or later, and this is {sys.version.split()[0]}.")
    if not command or command[0].startswith("-"):
        sys.exit(__doc__)
    set_up(extras_for(command))
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # A script may import ONNX Runtime before Sparring.
    program = shutil.which(command[0])
    if not program:
        sys.exit(f"There is no command {command[0]!r}. Try learn, sparring, tensorboard or pytest.")
    if sys.platform != "win32":
        os.execv(program, [program, *command[1:]])
    # Windows sends Ctrl-C to the command too, which needs time to save.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call([program, *command[1:]]))


if __name__ == "__main__":
    main(sys.argv[1:])
