"""Makes the import paths of ML-Agents resolve to Sparring, so that old scripts and plug-ins run unchanged."""

import sys

from sparring_envs.compat.finder import AliasFinder, AliasModule
from sparring_envs.compat.table import ROOTS

__all__ = ["install"]


def install() -> None:
    """Installs the import aliases.

    From now on `mlagents_envs`, `mlagents` and `gym_unity` are Sparring's, even if the real ones are installed.
    """
    for root in ROOTS:
        module = sys.modules.get(root)
        if module is not None and not isinstance(module, AliasModule):
            raise ImportError(
                f"The real {root} is already imported, and its classes do not mix with Sparring's. Call "
                f"sparring_envs.compat.install() before the first import of {root}; in a notebook, restart the kernel."
            )
    sys.meta_path[:] = [AliasFinder(), *(finder for finder in sys.meta_path if not isinstance(finder, AliasFinder))]
