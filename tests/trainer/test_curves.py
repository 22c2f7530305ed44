"""The live view, the signs of health, the CSV file and plots."""

import csv
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyte
import pytest
import torch
from PIL import Image

from sparring.learning.algorithms import maths
from sparring.networks.adam import Adam
from sparring.stats.csv_writer import CsvWriter
from sparring.stats.live import BehaviorStatus, LiveView
from sparring.stats.plot import band
from sparring.stats.window import Stats
from support import runs
from support.runs import RUN, learn, learning, scalars, tiny, tool, wait_for_output

TEAMS = {"behaviors": {f"Odd[b]?team={team}": {"branches": [3]} for team in (0, 1)}}
LESSONS = [
    {"name": "Calm", "value": 1, "completion_criteria": {"behavior": "Odd[b]", "threshold": 99}},
    {"name": "Storm", "value": 2},
]


def watch_in_a_terminal(columns, **environment):
    """Returns the screen while it trains, the screen after Ctrl-C, and the bytes."""
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, columns)) if hasattr(termios, "tcsetwinsize") else None
    config = {"default_settings": tiny(max_steps=10**7, summary_freq=1000, self_play={})}
    config["environment_parameters"] = {"wind": {"curriculum": LESSONS}}
    command = [sys.executable, "-m", "sparring", *runs.arguments(config, ["--num-envs", 2], TEAMS)]
    environment = {"TERM": "xterm", "COLUMNS": str(columns), "PYTHONUTF8": "1", "NO_COLOR": ""} | environment
    screen, data, live = pyte.Screen(columns, 24), b"", None
    stream = pyte.ByteStream(screen)
    with subprocess.Popen(command, stdout=theirs, env=os.environ | environment) as process, open(ours, "rb", 0) as tty:
        os.close(theirs)
        try:
            while chunk := tty.read(65536):
                data += chunk
                stream.feed(chunk)
                shown = "\n".join(screen.display)
                if not live and b"Step: 2000" in data and re.search(r"[▁-█]{3}.*game 0,1 playing", shown, re.DOTALL):
                    live = shown
                    process.send_signal(2)
        except OSError:
            pass
    assert process.returncode == 0
    return live, "\n".join(screen.display), data


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals of this kind")
@pytest.mark.slow
@pytest.mark.parametrize(("columns", "no_color"), [(40, "1"), (160, "")])
def test_the_live_view_fits_its_terminal_and_leaves_no_trace(columns, no_color):
    live, after, data = watch_in_a_terminal(columns, NO_COLOR=no_color)
    view = live[live.rindex("\n", 0, live.rindex("─")) :]
    print(view.rstrip())
    for part in ("Odd[b]", "/10,000,000", "steps/s", "reward", "Elo 1", "Calm", "game 0,1 playing"):
        assert part in view
    assert live.count("steps/s") == 1 and "steps/s" not in after and "Exported" in after
    assert bool(re.search(rb"\x1b\[(\d+;)*3\dm", data)) != bool(no_color) and data.count(b"\x1b[?25h") == 1


def test_the_signs_of_health_match_their_closed_forms():
    # Between unit Gaussians whose means are d apart, KL is d²/2, and the log-ratio is N(-d²/2, d).
    sample = np.random.default_rng(0).normal(size=(400_000, 1))
    kl, clipped = maths.approximate_kl(-((sample - 0.3) ** 2) / 2, -(sample**2) / 2, 0.2)
    inside = torch.distributions.Normal(-0.045, 0.3).cdf(torch.tensor([0.8, 1.2]).log()).diff().item()
    assert (kl, clipped) == pytest.approx((0.045, 1 - inside), rel=0.01)
    targets = sample[:, 0]
    assert [maths.explained_variance(share * targets + 5, targets) for share in (0, 0.5, 1)] == pytest.approx(
        [1, 0.75, 0]
    )
    layer = torch.nn.Linear(2, 1)
    optimizer = Adam({"layer": layer})
    optimizer.step(layer(torch.tensor([3.0, 4.0])).sum(), 0.1)
    assert optimizer.take_gradient_norm() == pytest.approx(math.sqrt(9 + 16 + 1))


def test_a_higher_rate_shows_in_the_signs_of_health():
    for rate in (1e-9, 0.03):
        learn(tiny(hyperparameters={"learning_rate": rate}, max_steps=600), "--run-id", rate, plan={})
    still, wild = (scalars(run=Path("results", str(rate))) for rate in (1e-9, 0.03))
    assert max(still["Policy/Approximate KL"].values()) < 1e-8 and max(wild["Policy/Approximate KL"].values()) > 0.01
    assert max(still["Policy/Clipped Share"].values()) == 0 < max(wild["Policy/Clipped Share"].values())


def read_table():
    with (RUN / "Odd/statistics.csv").open(newline="", encoding="utf-8") as file:
        return [(row["statistic"], int(row["step"]), float(row["value"])) for row in csv.DictReader(file)]


@pytest.mark.slow
def test_the_csv_stays_whole_across_a_kill_and_a_spreadsheet():
    plan = {"statistics": ['=1+1, "said" the game']}
    with learning(tiny(max_steps=10**9, checkpoint_interval=1000), plan=plan):
        wait_for_output("Step: 1300.")
    path, steps = RUN / "Odd/statistics.csv", runs.checkpoint().step + 1000
    with path.open("a") as file:
        file.write(f"{steps - 100},Half a li")
    learn(tiny(max_steps=steps), "--resume", plan=plan)
    assert not list(path.parent.glob("*.edited-*"))
    rows = [(step, tag, str(value).replace(".", ",")) for tag, step, value in read_table()]
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=";").writerows([("step", "statistic", "value"), *rows])
    edited = path.read_bytes()
    learn(tiny(max_steps=steps + 200), "--resume", plan=plan)
    assert path.with_suffix(".csv.edited-1").read_bytes() == edited
    table = read_table()
    wanted = {(tag, step): value for tag, curve in scalars().items() for step, value in curve.items()}
    assert len(table) == len(wanted) and not any(tag.startswith("=") for tag, _, _ in table)
    assert {(tag.lstrip("'"), step): value for tag, step, value in table} == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize(
    "edited",
    [b"step,statistic,value,note\n1,A,2,mine\n", b'step,statistic,value\n1,A,"1,234.5"\n', b"\xff\xfes\0\n\0", b""],
)
def test_an_edited_csv_is_kept_as_it_is(edited):
    Path("statistics.csv").write_bytes(edited)
    stats = Stats()
    stats.add("A", 3)
    (writer := CsvWriter(Path, 1)).add(stats.take(), 2)
    writer.flush()
    assert Path("statistics.csv.edited-1").read_bytes() == edited
    assert Path("statistics.csv").read_bytes() == b"step,statistic,value\n2,A,3\n"


def test_a_band_spans_the_seeds_where_all_have_points():
    found = band([{0: 0.0, 10: 10.0, 20: 0.0}, {5: 1.0, 15: 3.0}])
    assert [each.tolist() for each in found] == [[5, 10, 15], [3, 6, 4], [1, 2, 3], [5, 10, 5]]


def test_plot_joins_seeds_and_keeps_other_runs_apart():
    """As a formula, the last name could not be drawn."""
    for run_id, seed, rate in (("slow-1", 1, 1e-4), ("slow-2", 2, 1e-4), ("$fast^$", 1, 1e-2)):
        learn(
            tiny(hyperparameters={"learning_rate": rate}),
            "--run-id",
            run_id,
            "--seed",
            seed,
            "--env",
            "gym:CartPole-v1",
        )
    tool("plot", "slow-*", "$fast^$", "--tag", "cumulative", "--tag", "entropy", "--output", "plot.svg")
    image = Path("plot.svg").read_text()
    assert image.count("<!-- slow (2 seeds) -->") == image.count("<!-- $fast^$ -->") == 2
    assert "<!-- Policy/Entropy -->" in image and image.count("PolyCollection_") == 2
    tool("plot", "slow-1")
    assert Image.open("plot.png").format == "PNG"
    assert "Policy/Entropy" in tool("plot", "slow-1", "--tag", "entropi", code=1)


@pytest.mark.parametrize(
    ("rules", "shown", "absent"),
    [
        ({}, "1,100/10,000  100 steps/s  0:01:29 left", "most"),
        ({"outlook": "stops at reward 9"}, "stops at reward 9  at most 0:01:29 left", "steps  "),
        ({"seconds_left": 30}, "100 steps/s  0:00:30 left", "most"),
        ({"outlook": "stops soon", "is_open_ended": True}, "1,100 steps  100 steps/s  stops soon  reward", "left"),
    ],
)
def test_the_live_view_shows_what_will_end_the_run_and_a_time_only_if_it_can_know_one(rules, shown, absent):
    view = LiveView()
    for second in (0, 1):
        view._drawn_at = second
        status = BehaviorStatus("A", 1000 + 100 * second, 10_000, 1.0, None, None, endings=["won 75%"], **rules)
        (line,) = view._behavior(status, 200)
    assert shown in line.plain and absent not in line.plain and line.plain.endswith("won 75%")
