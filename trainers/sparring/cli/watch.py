"""The tools that list runs, draw their curves, and stop one."""

import json
import logging
from pathlib import Path

from sparring.base.errors import SparringError
from sparring.base.files import write_for_user
from sparring.base.stored_run import find_run, is_running, matching_runs, matching_seeds, run_ids, stop_run
from sparring.base.terminal import say
from sparring.cli.arguments import IMAGE_FORMATS, Arguments, Parser, image_format, share

logger = logging.getLogger(__name__)


def add_runs(parser: Parser) -> None:
    parser.add_argument("run_ids", nargs="*", metavar="RUN_ID", help="Only these. `*` stands for any letters.")
    parser.add_argument("--json", action="store_true", help="Print them as JSON, with every setting that differs.")
    parser.add_results_dir()


def run_runs(arguments: Arguments) -> None:
    """List the runs, with their state, steps, best score, and the settings in which they differ."""
    results = Path(arguments.results_dir).expanduser()
    names = [name for each in arguments.run_ids for name in matching_runs(results, each)] or run_ids(results)
    folders = {name: find_run(results, name, "sparring runs") for name in names}
    from sparring.tools.experiments.listing import describe, list_runs

    runs = list_runs(folders)
    if arguments.json:
        say(json.dumps(runs, indent=2, default=str))
    else:
        say(describe(runs) if runs else f"{results} has no runs. Train one, or give --results-dir.")


def add_plot(parser: Parser) -> None:
    add = parser.add_argument
    add("run_ids", nargs="+", metavar="RUN_ID", help="The runs' names. `*` stands for any letters.")
    add("--tag", action="append", metavar="TAG", help="A curve, or part of its name. Repeat it for more panels.")
    add("--behavior", metavar="NAME", help="Only this behavior.")
    add("--separate", action="store_true", help="Draw a line for each run, even for seeds of one experiment.")
    add("--smooth", type=share, default=0.0, metavar="W", help="Smooth the curves, from 0 to 1, as TensorBoard does.")
    add("--time", action="store_true", help="Draw them against the time that was trained, and not against steps.")
    add("--output", default="plot.png", metavar="FILE", help=f"The image: {', '.join(IMAGE_FORMATS)}.")
    parser.add_results_dir()


def run_plot(arguments: Arguments) -> None:
    """Draw runs' curves to an image. Runs that differ only in their seed make one line, with a band."""
    output = Path(arguments.output).expanduser()
    file_format = image_format(output)
    found = (matching_seeds(arguments.results_dir, each, "sparring plot") for each in arguments.run_ids)
    runs = {name: folder for each in found for name, folder in each.items()}
    from sparring.stats.plot import draw
    from sparring.tools.experiments.plot import panels_of

    panels, axis = panels_of(
        runs, arguments.tag, arguments.behavior, arguments.separate, arguments.smooth, arguments.time
    )
    write_for_user(output, draw(panels, file_format, axis))
    say(f"Drew {', '.join(panels)} to {output}.")


def add_stop(parser: Parser) -> None:
    parser.add_argument("run_id", metavar="RUN_ID", help="The run's name.")
    parser.add_results_dir()


def run_stop(arguments: Arguments) -> None:
    """End a running trainer, and wait until it has saved."""
    folder = find_run(arguments.results_dir, arguments.run_id, "sparring stop")
    try:
        if not is_running(folder):
            running = [each.name for each in sorted(folder.parent.iterdir()) if is_running(each)]
            raise SparringError(f"The run {arguments.run_id!r} is not running. Running now: {running or 'none'}.")
        logger.info("Waiting for the trainer to finish its update and save.")
        stop_run(folder)
    except OSError as error:
        problem = f"Cannot write {error.filename}: {error.strerror}."
        raise SparringError(f"{problem} Use the trainer's own account.") from None
    say(f"The run {arguments.run_id!r} has stopped.")
