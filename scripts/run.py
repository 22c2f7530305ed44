"""Runs a command in this checkout's own environment, .venv, which it first sets up from requirements.lock.

python scripts/run.py learn config/Balance.yaml --env practice:Balance --run-id first
python scripts/run.py pytest
"""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if sys.platform == "win32" else "bin")


def set_up():
    """It installs again only after the dependencies have changed, or the checkout has moved."""
    recipe = b"".join((ROOT / name).read_bytes() for name in ("requirements.lock", "pyproject.toml", "setup.py"))
    wanted, stamp = hashlib.sha256(recipe + os.fsencode(ROOT)).hexdigest(), VENV / "installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing Sparring into {VENV}. The first time, this takes some minutes.", flush=True)
    venv.create(VENV, with_pip=True, symlinks=sys.platform != "win32")
    install = ["-m", "pip", "install", "--disable-pip-version-check", "--only-binary", ":all:", "--no-compile"]
    if subprocess.call([PROGRAMS / "python", *install, "-c", "requirements.lock", "-e", ".[all]"], cwd=ROOT):
        sys.exit("The installation failed; pip says why above. Check the network, and run this again.")
    stamp.write_text(wanted)


def main(command):
    if tuple(sys.version_info) < (3, 10):
        sys.exit(f"Sparring needs Python 3.10 or later, and this is {sys.version.split()[0]}.")
    if not command or command[0].startswith("-"):
        sys.exit(__doc__)
    set_up()
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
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
