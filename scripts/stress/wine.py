"""Runs the quick tests, Ray's aside, with Windows' Python under Wine. The first time, it sets that up in FOLDER.

    python -m scripts.stress.wine FOLDER [pytest's arguments]

It needs Linux with `wine` and `micromamba`, and 2 GB. Python is conda-forge's 3.11, since later ones ask WMI for the
system's version, which Wine 8 cannot answer.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[2]
WINDOWS = {"sys_platform": "win32", "os_name": "nt", "platform_machine": "AMD64", "python_full_version": "3.11.9"}
RUNTIME = "ucrtbase,msvcp140,msvcp140_1,vcruntime140,vcruntime140_1"


def wine(folder, *command):
    """Runs a Windows command, and returns its exit status. Its output must be a pipe, or Python does not start."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "PYTHON"))} | {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": f"mscoree,mshtml,winedbg.exe=;{RUNTIME}=n,b",  # No downloads, and Microsoft's C runtime.
        "WINEPATH": r"C:\venv\Scripts;C:\Python;C:\Python\Library\bin",
        "KMP_AFFINITY": "disabled",  # Or torch's OpenMP asks for NUMA nodes, which Wine 8 lacks.
        "LC_ALL": "C.UTF-8",
    }
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    # Wine's services start with the first command, and would keep the pipe open.
    subprocess.run(["wine", "cmd", "/c", "exit"], env=variables, **quiet)
    piped = quiet | {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["wine", *command], env=variables, cwd=ROOT, **piped) as process:
        while output := process.stdout.read1():
            os.write(1, output)
    return process.returncode


def set_up(folder):
    drive, stamp = folder / "prefix/drive_c", folder / "installed"
    lock = (ROOT / "requirements.lock").read_text()
    wanted = hashlib.sha256(f"{ROOT}{lock}{(ROOT / 'pyproject.toml').read_text()}".encode()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    folder.mkdir(parents=True, exist_ok=True)
    if not (drive / "venv").exists():
        wine(folder, "winecfg", "-v", "win10")
        create = ["create", "-qy", "-r", folder / "mamba", "-p", drive / "Python", "--platform", "win-64"]
        subprocess.run(["micromamba", *create, "-c", "conda-forge", "python=3.11"], check=True)
        for name in ("lib", "bin"):  # These are laid out for Linux, and Wine would take lib for Lib.
            shutil.rmtree(drive / "Python" / name, ignore_errors=True)
        wine(folder, r"C:\Python\python.exe", "-m", "venv", "--without-pip", r"C:\venv")
    # Linux's pip unpacks much faster, but would read the lock's markers as Linux.
    locked = [Requirement(line) for line in lock.splitlines() if not line.startswith("#")]
    needed = [each for each in locked if each.name != "ray" and (not each.marker or each.marker.evaluate(WINDOWS))]
    shutil.rmtree(packages := drive / "venv/Lib/site-packages", ignore_errors=True)
    foreign = ["--only-binary", ":all:", "--platform", "win_amd64", "--python-version", "3.11", "--target", packages]
    pins = ["pip", *(f"{each.name}{each.specifier}" for each in needed)]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", *foreign, *pins], check=True
    )
    if wine(
        folder, "python", "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--no-build-isolation", "-e", "."
    ):
        sys.exit("Sparring could not be installed under Wine. pip says why above.")
    stamp.write_text(wanted)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    if missing := [program for program in ("wine", "micromamba") if not shutil.which(program)]:
        sys.exit(f"This needs {' and '.join(missing)}. On Debian, Wine comes from: apt install wine wine64")
    set_up(place := Path(sys.argv[1]).resolve())
    sys.exit(wine(place, "python", "-m", "pytest", "--ignore", "tests/trainer/test_ray.py", *sys.argv[2:]))
