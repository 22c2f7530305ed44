"""scripts/run.py installs what a command needs, and no more."""

import pytest

from run import extras_for
from support.samples import ROOT


@pytest.mark.parametrize(
    ("command", "extras"),
    [
        (f"learn|{ROOT}/config/Balance.yaml|--env|practice:Balance", set()),
        ("sparring|eval|first", set()),
        (f"learn|{ROOT}/config/gym/CartPole.yaml", {"gym"}),
        ("learn|--env|pettingzoo:classic.tictactoe_v3|--ray-address|local", {"pettingzoo", "ray"}),
        ("pytest", {"all"}),
        ("mypy", {"all"}),
    ],
)
def test_a_command_gets_the_extras_that_it_asks_for(command, extras):
    assert extras_for(command.split("|")) == extras
