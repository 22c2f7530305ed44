"""The tools that find better settings."""

import json
from pathlib import Path

from sparring.base.errors import SparringError
from sparring.base.stored_run import matching_seeds
from sparring.base.terminal import say
from sparring.cli.arguments import GAME_KEYS, Arguments, Parser, positive
from sparring.settings import values
from sparring.settings.flags import FLAGS, flag_block
from sparring.settings.overrides import read_overrides


def add_compare(parser: Parser) -> None:
    add = parser.add_argument
    text = "A run with seeds, or a pattern such as `ppo-*` whose runs are seeds."
    add("run_ids", nargs="+", metavar="RUN_ID", help=text)
    text = "The score to time. Default: 90%% of the way to the lowest final one."
    add("--target", type=values.to_float, metavar="X", help=text)
    add("--behavior", metavar="NAME", help="The behavior to compare, if the runs have several.")
    add("--any-game", action="store_true", help="Compare them although their games differ.")
    add("--json", action="store_true", help="Print the figures as JSON, with the verdict under `better`.")
    parser.add_results_dir()


def run_compare(arguments: Arguments) -> None:
    """Compare runs over their seeds, and say which is better, or that the seeds cannot tell."""
    experiments = {
        pattern: list(matching_seeds(arguments.results_dir, pattern, "sparring compare").values())
        for pattern in arguments.run_ids
    }
    from sparring.tools.experiments.comparable import any_self_play, comparable_curves
    from sparring.tools.experiments.comparison import compare, describe

    result = compare(comparable_curves(experiments, arguments.behavior, arguments.any_game), arguments.target)
    if any_self_play(experiments):
        result |= {"better": None, "by": None, "self_play": True}
    say(json.dumps(result, indent=2) if arguments.json else describe(result))


def add_tournament(parser: Parser) -> None:
    add = parser.add_argument
    text = "A run, RUN:best, RUN:STEP, a .pt or .onnx file, or `random`. The game is that of the first which has one."
    add("players", nargs="+", metavar="PLAYER", help=text)
    add("--episodes", type=positive, default=100, metavar="N", help="Agents' episodes for each pair, on each side.")
    parser.add_deterministic()
    add("--json", action="store_true", help="Print the figures as JSON.")
    parser.add_game_arguments()


def run_tournament(arguments: Arguments) -> None:
    """Play models against each other on both sides, and rate them."""
    names = list(dict.fromkeys(arguments.players))
    if len(names) < 2:
        raise SparringError("A tournament needs two different players. Add an earlier checkpoint, or `random`.")
    places = {name: arguments.locate_with_checkpoint(name) for name in names}
    setups = {name: arguments.load_setup(path, which) for name, (path, which) in places.items()}
    from sparring.tools.experiments.tournament import describe, tournament

    table = tournament(setups)
    say(json.dumps({"ranking": list(table), "players": table}, indent=2) if arguments.json else describe(table))


def add_tune(parser: Parser) -> None:
    add = parser.add_argument
    add("config", metavar="CONFIG", help="The YAML file to start from. Its `search_space` replaces the trainer's.")
    parser.add_new_run()
    add("--trials", type=positive, default=20, metavar="N", help="Trials in all. The same command resumes a search.")
    add("--steps", type=positive, metavar="N", help="The steps of each trial. Default: the file's max_steps.")
    add("--behavior", metavar="NAME", help="The behavior whose return counts. Default: the mean of all.")
    add("--resume", action="store_true", help="No effect: a search that exists is always resumed.")
    parser.add_set()
    parser.add_jobs()
    parser.add_results_dir()
    others = [key for key, (section, _) in FLAGS.items() if section in ("torch_settings", "ray_settings")]
    parser.add_setting_flags([*GAME_KEYS, "initialize_from", *others], "as for learn")


def run_tune(arguments: Arguments) -> None:
    """Search for better settings, and write them to best.yaml in the run's folder."""
    flags = flag_block(arguments.typed_settings() | {"resume": False})
    given = read_overrides(arguments.set)
    from sparring.tools.experiments.tune import tune

    config = Path(arguments.config).expanduser()
    tune(config, flags, given, arguments.trials, arguments.steps, arguments.behavior, arguments.jobs)
