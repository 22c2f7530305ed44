"""The names of the `mlagents` package that scripts and stats writers use. `sparring_envs.compat` points here."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from sparring.api import train
from sparring.base.exits import reporting
from sparring.base.extensions import plug_in_names
from sparring.base.stored_run import CONFIGURATION
from sparring.base.terminal import showing_logs
from sparring.cli.arguments import Parser
from sparring.cli.learn import build_parser, main, read_settings
from sparring.settings.algorithms import HYPERPARAMETERS, algorithm_of, hyperparameters_of
from sparring.settings.block import Diagnostics
from sparring.settings.load import load_settings
from sparring.settings.options import RunOptions
from sparring.settings.yaml_file import read_yaml
from sparring.stats.writers import MLAGENTS_GROUP as ML_AGENTS_STATS_WRITER
from sparring.stats.writers import StatsPropertyType, StatsSummary, StatsWriter
from sparring.tools import hub
from sparring.training.start import start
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
    "load_from_hf",
    "main",
    "parse_command_line",
    "push_to_hf",
    "register_trainer_plugins",
    "run_cli",
    "run_experiment",
    "run_training",
]

ML_AGENTS_TRAINER_TYPE = "mlagents.trainer_type"


class StatsReporter:
    """ML-Agents' registry of stats writers. They serve every later `run_cli` in the process, as scripts expect."""

    writers: ClassVar[list[StatsWriter]] = []

    @staticmethod
    def add_writer(writer: StatsWriter) -> None:
        StatsReporter.writers.append(writer)


def register_trainer_plugins() -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns each trainer's class and its hyperparameters' class, by `trainer_type`. Nothing needs registering."""
    names = [*HYPERPARAMETERS, *plug_in_names()]
    return {name: algorithm_of(name) for name in names}, {name: hyperparameters_of(name) for name in names}


def parse_command_line(argv: Sequence[str] | None = None) -> RunOptions:
    with showing_logs():
        return RunOptions.from_settings(read_settings(build_parser().parse_args(argv)))


def run_cli(options: RunOptions) -> None:
    """Trains with these options, as ML-Agents' function of this name does."""
    train(options.as_dict(), stats_writers=StatsReporter.writers)


def run_training(run_seed: int, options: RunOptions, num_areas: int) -> None:
    """Trains with these options, but with the given seed and number of areas."""
    train(options.as_dict(), stats_writers=StatsReporter.writers, seed=run_seed, num_areas=num_areas)


def run_experiment() -> None:
    """Runs `mlagents-run-experiment`, which takes a whole configuration and no flags."""
    parser = Parser("mlagents-run-experiment")
    parser.add_argument("experiment_config_path")
    path = Path(parser.parse_args().experiment_config_path)
    with reporting(debug=False):
        diagnostics = Diagnostics()
        written = read_yaml(path, diagnostics)
        diagnostics.report()
        # This command has no flags, so the file's `resume` and `force` hold, except in a run's own configuration.yaml.
        start(load_settings(path if path.name == CONFIGURATION else written))


def push_to_hf() -> None:
    """Runs `mlagents-push-to-hf`."""
    parser = _hub_parser("mlagents-push-to-hf")
    parser.add_argument("--run-id")
    parser.add_argument("--commit-message", default=hub.COMMIT_MESSAGE)
    parser.add_argument("--configfile-name", default=CONFIGURATION)
    given = parser.parse_args()
    with reporting(debug=False):
        hub.push(Path(given.local_dir), given.repo_id, given.commit_message, config_name=given.configfile_name)


def load_from_hf() -> None:
    """Runs `mlagents-load-from-hf`."""
    given = _hub_parser("mlagents-load-from-hf").parse_args()
    with reporting(debug=False):
        hub.pull(given.repo_id, Path(given.local_dir, given.repo_id.rpartition("/")[2]))


def _hub_parser(command: str) -> Parser:
    parser = Parser(command)
    parser.add_argument("--repo-id", required=True)
    parser.add_argument("--local-dir", default="./")
    return parser
