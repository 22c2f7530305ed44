"""The names of the `mlagents` package that scripts and stats writers use. `sparring_envs.compat` points here."""

from collections.abc import Sequence
from typing import ClassVar

from sparring.api import train
from sparring.cli.learn import build_parser, main, read_settings
from sparring.settings.options import RunOptions
from sparring.stats.writers import MLAGENTS_GROUP as ML_AGENTS_STATS_WRITER
from sparring.stats.writers import StatsPropertyType, StatsSummary, StatsWriter
from sparring.terminal import showing_logs
from sparring_envs import StatsAggregationMethod

__all__ = [
    "ML_AGENTS_STATS_WRITER",
    "ML_AGENTS_TRAINER_TYPE",
    "RunOptions",
    "StatsAggregationMethod",
    "StatsPropertyType",
    "StatsReporter",
    "StatsSummary",
    "StatsWriter",
    "main",
    "parse_command_line",
    "run_cli",
    "run_training",
]

ML_AGENTS_TRAINER_TYPE = "mlagents.trainer_type"


class StatsReporter:
    """ML-Agents' registry of stats writers. They serve every later `run_cli` in the process, as scripts expect."""

    writers: ClassVar[list[StatsWriter]] = []

    @staticmethod
    def add_writer(writer: StatsWriter) -> None:
        StatsReporter.writers.append(writer)


def parse_command_line(argv: Sequence[str] | None = None) -> RunOptions:
    with showing_logs():
        return RunOptions.from_settings(read_settings(build_parser().parse_args(argv)))


def run_cli(options: RunOptions) -> None:
    """Trains with these options, as ML-Agents' function of this name does."""
    train(options.as_dict(), stats_writers=StatsReporter.writers)


def run_training(run_seed: int, options: RunOptions, num_areas: int) -> None:
    """Trains with these options, but with the given seed and number of areas."""
    train(options.as_dict(), stats_writers=StatsReporter.writers, seed=run_seed, num_areas=num_areas)
