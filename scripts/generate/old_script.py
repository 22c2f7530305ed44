"""Runs tests/data/compat/old_script.py under ML-Agents 1.1.0, and keeps what it saw for the tests to compare with.

usage: python -m scripts.generate.old_script PEER_VENV
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from support.samples import ROOT
from support.side_by_side import free_ports, peer_command

SCRIPT = ROOT / "tests/data/compat/old_script.py"
RECORD = SCRIPT.with_name("peer.json")


def run_old_script(python):
    """`python` is the command that runs a script. Either side launches the same player as its build."""
    player = shutil.which("sparring-practice", path=str(Path(sys.executable).parent))
    command = [*python, str(SCRIPT), player, str(free_ports(4))]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=300, check=True).stdout
    return json.loads(printed.splitlines()[-1])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    seen = run_old_script([shutil.which("python", path=str(Path(peer_command(sys.argv[1])[0]).parent))])
    lines = [f"{json.dumps(part)}:{json.dumps(values, separators=(',', ':'))}" for part, values in seen.items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"Wrote {RECORD}.")
