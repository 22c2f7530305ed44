"""The tools that make weaker and smaller models, and share them."""

import json
from pathlib import Path

from sparring.base.errors import SparringError
from sparring.base.stored_run import find_run, is_running
from sparring.base.terminal import as_table, say
from sparring.cli.arguments import MODEL, Arguments, Parser, positive
from sparring.settings.overrides import read_overrides
from sparring.settings.trust import refuse_foreign
from sparring.stats.intervals import with_interval
from sparring.tools import hub


def add_skills(parser: Parser) -> None:
    add = parser.add_argument
    add("run_id", metavar="RUN_ID", help="The run's name.")
    add("--episodes", type=positive, default=100, metavar="N", help="Episodes for each snapshot.")
    add("--behavior", metavar="NAME", help="The behavior to score, if the run has several.")
    parser.add_game_arguments()


def run_skills(arguments: Arguments) -> None:
    """Play each of a run's snapshots, and store the scores that --skill then goes by."""
    path = arguments.locate(arguments.run_id)
    if not path or not path.is_dir() or is_running(path):
        raise SparringError(f"{arguments.run_id} must be a run that is not training. `sparring runs` lists them.")
    setup = arguments.load_setup(path)
    from sparring.tools.playing.findings import differs_if_deterministic
    from sparring.tools.playing.skills import measure_snapshots

    measured = measure_snapshots(setup, path)
    rows = [
        (each.step, f"{each.score_value:.3f}", with_interval(own.mean, own.interval_95), f"{likeliest.mean:.3f}")
        for each, own, likeliest in measured
    ]
    say(as_table(("Step", "Score before", "Score now", "Deterministic"), rows))
    means = [each.sampled.mean for each in measured]
    largest_gap_first = sorted(measured, key=lambda each: -abs(each.sampled.mean - each.deterministic.mean))
    for snapshot, own, likeliest in largest_gap_first:
        if finding := differs_if_deterministic(own.estimate, likeliest.estimate, min(means), max(means)):
            say(f"The snapshot of step {snapshot.step} differs most. {finding}")
            break


def add_distill(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="TEACHER", help=MODEL)
    parser.add_new_run()
    add("--hidden-units", type=positive, metavar="N", help="The student's width. Its memory is at most twice that.")
    text = "Its hidden layers. Whatever is not given is as the teacher's."
    add("--num-layers", type=positive, metavar="N", help=text)
    add("--config", metavar="FILE", help="A YAML file to take the student's settings from, in place of the teacher's.")
    parser.add_set()
    parser.add_checkpoint(skills=False)
    add("--steps", type=positive, default=40_000, metavar="N", help="Steps for the teacher to label.")
    add("--episodes", type=positive, default=100, metavar="N", help="Episodes to score the two by.")
    add("--deterministic", action="store_true", help="Teach the most likely actions, and not the teacher's randomness.")
    add("--behavior", metavar="NAME", help="The behavior to teach, if the game has several.")
    add("--json", action="store_true", help="Print the figures as JSON.")
    parser.add_game_arguments()
    parser.add_setting_flags(["export_engine"], "default: the run's own")


def run_distill(arguments: Arguments) -> None:
    """Teach a smaller or different network what a model does, in that model's game."""
    path = arguments.locate(arguments.model)
    setup = arguments.load_setup(path)
    from sparring.tools.imitation.distill import distill, student_settings

    config = Path(arguments.config).expanduser() if arguments.config else None
    network = {key: value for key in ("hidden_units", "num_layers") if (value := getattr(arguments, key))}
    flags = arguments.game_flags() | arguments.typed_settings()
    overrides = read_overrides(arguments.set)
    settings = student_settings(setup, config, network, overrides, flags)
    # The student is the user's own run, and must not make a stranger's settings theirs.
    refuse_foreign(setup.settings.env_settings if config else settings, flags, overrides)
    figures = distill(setup, path, settings, arguments.steps)
    if arguments.json:
        say(json.dumps(figures, indent=2))
        return
    for who, each in figures.items():
        returns = with_interval(each["mean"], each["interval_95"])
        say(f"The {who}, {each['model']}: {each['bytes'] / 1000:,.1f} KB, with a mean return of {returns}")


def add_push(parser: Parser) -> None:
    add = parser.add_argument
    add("run_id", metavar="RUN_ID", help="The run's name.")
    add("repo_id", metavar="USER/NAME", help="The repository. It is made if it does not exist.")
    add("--message", default=hub.COMMIT_MESSAGE, metavar="TEXT", help="The commit's message.")
    add("--private", action="store_true", help="Make a new repository private, and refuse a public one.")
    parser.add_results_dir()


def run_push(arguments: Arguments) -> None:
    """Upload a run to the Hugging Face Hub. Logs and local paths stay here."""
    folder = find_run(arguments.results_dir, arguments.run_id, "sparring push")
    hub.push(folder, arguments.repo_id, arguments.message, arguments.private)


def add_pull(parser: Parser) -> None:
    parser.add_argument("repo_id", metavar="USER/NAME", help="The repository.")
    parser.add_argument("--run-id", metavar="NAME", help="The run's name here. Default: the repository's.")
    parser.add_results_dir()


def run_pull(arguments: Arguments) -> None:
    """Download a run from the Hugging Face Hub. Nothing that it names is started or imported."""
    name = arguments.run_id or arguments.repo_id.rpartition("/")[2]
    hub.pull(arguments.repo_id, Path(arguments.results_dir, name).expanduser())
