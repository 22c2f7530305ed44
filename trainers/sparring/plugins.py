"""What a plug-in builds on. docs/plug-ins.md shows how."""

from sparring.base.experience import join_tables, step_rows
from sparring.base.rows import Rows
from sparring.base.state import Stateful
from sparring.learning.algorithms.interface import Kit
from sparring.learning.algorithms.maths import lambda_returns
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.networks.adam import Adam
from sparring.settings.algorithms import Hyperparameters
from sparring.settings.fields import setting
from sparring.stats.writers import StatsPropertyType, StatsSummary, StatsWriter

__all__ = [
    "Adam",
    "Hyperparameters",
    "Kit",
    "ReplayBuffer",
    "Rows",
    "Stateful",
    "StatsPropertyType",
    "StatsSummary",
    "StatsWriter",
    "join_tables",
    "lambda_returns",
    "setting",
    "step_rows",
]
