"""scripts/run.py installs what a command needs, and no more."""

import pytest

from scripts.run import extras_for, obstacle, obstacle_here
from support.samples import ROOT


@pytest.mark.parametrize(
    ("command", "extras"),
    [
        (f"learn|{ROOT}/config/Balance.yaml|--env|practice:Balance", set()),
        ("sparring|eval|first", set()),
        (f"learn|{ROOT}/config/gym/CartPole.yaml", {"gym"}),
        ("learn|--env|pettingzoo:classic.tictactoe_v3|--ray-address|local", {"pettingzoo", "ray"}),
        ("sparring|push|first|me/agent", {"hub"}),
        ("pytest", {"all"}),
        ("mypy", {"all"}),
    ],
)
def test_a_command_gets_the_extras_that_it_asks_for(command, extras):
    assert extras_for(command.split("|")) == extras


@pytest.mark.parametrize(
    ("machine", "said"),
    [
        (((3, 15), "linux", "x86_64", 0, 999), "Use 3.14"),
        (((3, 12), "darwin", "arm64", 13, 999), "macOS 14"),
        (((3, 12), "darwin", "x86_64", 15, 999), "Intel Mac"),
        (((3, 12), "win32", "arm64", 0, 999), "x64 Python"),
        (((3, 12), "win32", "amd64", 0, 100), "LongPathsEnabled"),
    ],
)
def test_a_machine_that_the_lock_does_not_cover_gets_the_real_cause(machine, said):
    assert said in obstacle(*machine) and obstacle((3, 14), "darwin", "arm64", 14, 999) is obstacle_here() is None
