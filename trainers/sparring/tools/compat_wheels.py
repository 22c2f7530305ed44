"""The small wheels that make the imports and commands of ML-Agents lead to Sparring."""

import base64
import hashlib
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

from sparring.base.errors import SparringError
from sparring_envs.compat.environment import VERSION

# pip writes the commands, also on Windows, and plug-ins that require these distributions find them.
_VERSION = f"{VERSION}+sparring"
# Users' environments hold these targets and `sparring_envs.compat.install`, so none of them may move.
_COMMANDS = {
    "mlagents-learn": "sparring.cli.entry:learn",
    "mlagents-run-experiment": "sparring.compat:run_experiment",
    "mlagents-push-to-hf": "sparring.compat:push_to_hf",
    "mlagents-load-from-hf": "sparring.compat:load_from_hf",
}
_PACKAGE = """# Written by `sparring compat install`. It puts Sparring's module of this name in its own place.
import importlib
import sys

try:
    import sparring_envs.compat
except ImportError:
    if __name__ != "mlagents":  # While pip builds a plug-in, only mlagents.plugins is at hand.
        raise
else:
    del sys.modules[__name__]
    sparring_envs.compat.install()
    importlib.import_module(__name__)
"""
_PLUGINS = 'ML_AGENTS_STATS_WRITER = "mlagents.stats_writer"\nML_AGENTS_TRAINER_TYPE = "mlagents.trainer_type"\n'
_FINDER = """# Written by `sparring compat install`. pip hides installed packages from a setup.py, but not this finder.
import os
import sys
from importlib.machinery import PathFinder


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [os.path.dirname(__file__)]) if name == "mlagents" else None


sys.meta_path.append(Finder)
"""
_FILES = {
    "mlagents": {
        "mlagents/__init__.py": _PACKAGE,
        "mlagents/plugins.py": _PLUGINS,
        "_sparring_finder.py": _FINDER,
        "_sparring_finder.pth": "import _sparring_finder\n",
    },
    "mlagents_envs": {"mlagents_envs/__init__.py": _PACKAGE},
    "gym_unity": {"gym_unity/__init__.py": _PACKAGE},
}


def install() -> str:
    """Installs the wheels in this Python environment, and returns what to tell the user."""
    if real := _installed(ours=False):
        raise SparringError(
            f"The real {' and '.join(real)} is installed in {sys.prefix}, and is left as it is. Use a Python "
            f"environment without it, or first run: pip uninstall {' '.join(real)}"
        )
    with tempfile.TemporaryDirectory() as folder:
        wheels = [str(_write_wheel(Path(folder), name, files)) for name, files in _FILES.items()]
        _pip("install", "--no-index", "--no-deps", "--force-reinstall", *wheels)
    return f"In {sys.prefix}, {', '.join(_FILES)} and these commands now lead to Sparring: {', '.join(_COMMANDS)}."


def uninstall() -> str:
    """Uninstalls the wheels, and returns what to tell the user."""
    if not (ours := _installed(ours=True)):
        return "It was not installed."
    _pip("uninstall", "--yes", *ours)
    return "The imports and commands of ML-Agents no longer lead to Sparring."


def _installed(ours: bool) -> list[str]:
    versions = {name: each.version for name in _FILES for each in metadata.distributions(name=name)}
    return [name for name, version in versions.items() if version.endswith("+sparring") == ours]


def _write_wheel(folder: Path, name: str, files: dict[str, str]) -> Path:
    info = f"{name}-{_VERSION}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {_VERSION}\nSummary: Leads to Sparring\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: sparring\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if name == "mlagents":
        commands = "".join(f"{command} = {target}\n" for command, target in _COMMANDS.items())
        files[f"{info}/entry_points.txt"] = f"[console_scripts]\n{commands}"
    record = [f"{path},sha256={_digest(text)},{len(text.encode())}\n" for path, text in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"])
    wheel = folder / f"{name}-{_VERSION}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return wheel


def _digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


def _pip(*arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SparringError(
            f"pip could not change {sys.prefix}: {done.stderr.strip()[-500:]}\nUse a virtual environment that you may "
            "write to. `python -m ensurepip` gives it pip."
        )
