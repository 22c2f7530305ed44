"""What a script's spawned processes run first. They import the script anew, so they need the aliases too."""

import os
import runpy

from sparring_envs.compat import install

SCRIPT_VARIABLE = "SPARRING_COMPAT_SCRIPT"

if __name__ == "__mp_main__":
    install()
    _script = runpy.run_path(os.environ[SCRIPT_VARIABLE], run_name=__name__)
    globals().update({name: value for name, value in _script.items() if not name.startswith("__")})
