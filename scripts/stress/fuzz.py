"""Runs the property tests of every reader for much longer than CI does, on new examples each time.

python -m scripts.stress.fuzz [EXAMPLES_FOR_EACH_TEST]
"""

import os
import subprocess
import sys

from support.samples import ROOT

if __name__ == "__main__":
    environment = os.environ | {"SPARRING_FUZZ_EXAMPLES": sys.argv[1] if len(sys.argv) > 1 else "5000"}
    sys.exit(subprocess.call([sys.executable, "-m", "pytest", "tests/test_fuzz.py"], cwd=ROOT, env=environment))
