"""Records which names each module of ML-Agents 1.1.0 has, so that the compatibility layer can resolve all of them.

    VENV/bin/python -m scripts.generate.old_names

Run it with the Python of a virtual environment that has ML-Agents. For each module, the file lists its names by where
they come from: one of the package's own modules, or another package's.
"""

import importlib
import json
import pkgutil
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from types import ModuleType

RECORD = Path(__file__).resolve().parents[2] / "envs/sparring_envs/compat/names.json"


def modules():
    # Importing the wrappers would otherwise download the registry.
    importlib.import_module("mlagents_envs.registry").default_registry.clear()
    for root in ("mlagents_envs", "mlagents"):
        yield importlib.import_module(root)
        for found in pkgutil.walk_packages(sys.modules[root].__path__, f"{root}.", onerror=lambda name: None):
            if ".tests" not in found.name:
                with suppress(ModuleNotFoundError):  # The Hub's commands need a package that it may lack.
                    yield importlib.import_module(found.name)


def names_by_home(module):
    """A module that was imported whole has the home `=` and its own name."""
    homes = defaultdict(list)
    for name, value in sorted(vars(module).items()):
        home = getattr(value, "__module__", None)
        if name.startswith("_") or getattr(value, "__name__", None) == f"{module.__name__}.{name}":
            continue
        if isinstance(value, ModuleType):
            home = f"={value.__name__}"
        elif not isinstance(home, str) or getattr(sys.modules.get(home), name, None) is not value:
            home = module.__name__
        homes[home].append(name)
    return {home: " ".join(names) for home, names in homes.items()}


if __name__ == "__main__":
    lines = [f"{json.dumps(each.__name__)}: {json.dumps(names_by_home(each))}" for each in list(modules())]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
