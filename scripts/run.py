"""Runs a command in this checkout's own environment, .venv, which it first sets up from requirements.lock.

python scripts/run.py learn config/Balance.yaml --env practice:Balance --run-id first
python scripts/run.py pytest
"""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if sys.platform == "win32" else "bin")
PRODUCT_COMMANDS = ("learn", "sparring", "sparring-practice", "tensorboard", "pip")
EXTRAS = {"gym": rb"\bgym:", "pettingzoo": rb"\bpettingzoo:", "ray": rb"--ray|\bray_address: *(?!null)\S"}
"""Each extra, and the words that ask for it."""


def extras_for(command):
    """Returns the extras that a command needs. The trainer's own commands need one only if they name it."""
    if command[0] not in PRODUCT_COMMANDS:
        return {"all"}
    # A YAML file can name the game or the cluster too.
    files = [Path(word) for word in command if word.endswith((".yaml", ".yml")) and os.path.isfile(word)]
    words = b" ".join([*map(os.fsencode, command), *(path.read_bytes() for path in files)])
    return {extra for extra, sign in EXTRAS.items() if re.search(sign, words)}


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
        sys.exit("The installation failed; pip says why above. Check the network, and run this again.")
    stamp.write_text(" ".join([wanted, *extras]))


def main(command):
    if tuple(sys.version_info) < (3, 10):
        sys.exit(f"Sparring needs Python 3.10 or later, and this is {sys.version.split()[0]}.")
    if not command or command[0].startswith("-"):
        sys.exit(__doc__)
    set_up(extras_for(command))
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
