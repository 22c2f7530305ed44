"""Trains in a real pseudo-terminal, and gives the share of the time that went to the live view.

It is timed directly, since two runs differ by more than it costs.
"""

import os
import pty
import sys
import tempfile
import time

import sparring
from sparring.stats.live import LiveView
from support.samples import ROOT
from support.side_by_side import free_ports


def train():
    calls, show = [], LiveView.show

    def timed(view, look):
        start = time.perf_counter()
        show(view, look)
        calls.append((start, time.perf_counter()))

    LiveView.show = timed
    with tempfile.TemporaryDirectory() as scratch:
        flags = {"env": "practice:Doubles", "base_port": free_ports(1), "results_dir": scratch}
        sparring.train(ROOT / "config/Doubles.yaml", **flags)
    share = sum(end - start for start, end in calls) / (calls[-1][1] - calls[0][0])
    print(f"The live view took {share:.2%} of the time.")
    sys.exit(share >= 0.02)


if __name__ == "__main__":
    if sys.argv[1:]:
        train()
    os.environ["TERM"] = "xterm"
    sys.exit(os.waitstatus_to_exitcode(pty.spawn([sys.executable, "-m", "scripts.measure.live_view", "in a terminal"])))
