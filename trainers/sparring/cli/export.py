"""Write the model of a run's checkpoint, with no game at hand."""

import argparse
from pathlib import Path
from typing import get_args

from sparring.base.errors import SparringError
from sparring.base.files import safe_name, write_for_user
from sparring.base.stored_run import find_trained_run
from sparring.base.terminal import say
from sparring.cli.arguments import add_checkpoint, add_results_dir, chosen_checkpoint
from sparring.onnx.unity.engines import ENGINE_NAMES, choose_engine
from sparring.settings.run import Engine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run_id", metavar="RUN_ID", help="The run's name.")
    add_checkpoint(parser)
    text = (
        "More outputs, with commas between: `value`, the return that it expects, and `probabilities`, of its choices."
    )
    add("--with", dest="outputs", default="", metavar="OUTPUTS", help=text)
    add("--behavior", metavar="NAME", help="Only this behavior.")
    engines = "`auto` follows the package that the run trained with."
    add("--engine", "--export-engine", default="auto", type=str.lower, choices=get_args(Engine), help=engines)
    add("--output", default=".", metavar="PATH", help="An .onnx file, or a folder for `<Behavior>-<step>.onnx`.")
    add_results_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    folder = find_trained_run(arguments.results_dir, arguments.run_id, "sparring export")
    from sparring.saving.behavior_folder import best_seed, choose_checkpoints
    from sparring.tools.playing.shipping import shipped_model

    folder = best_seed(folder)
    checkpoints = choose_checkpoints(folder, arguments.behavior, chosen_checkpoint(arguments))
    outputs = arguments.outputs.lower().replace(",", " ").split()
    output = Path(arguments.output)
    is_file = output.suffix.lower() == ".onnx"
    if is_file and len(checkpoints) > 1:
        names = [each.behavior for each in checkpoints]
        raise SparringError(
            f"The run has the behaviors {names}. Choose one with --behavior, or give --output a folder."
        )
    engines = [choose_engine(arguments.engine, each.package_version) for each in checkpoints]
    # All first, so that a refusal leaves nothing half done.
    models = [
        shipped_model(each, folder, engine, outputs, arguments.mistakes)
        for each, engine in zip(checkpoints, engines, strict=True)
    ]
    for checkpoint, engine, model in zip(checkpoints, engines, models, strict=True):
        mistakes = f"-mistakes{arguments.mistakes:g}" if arguments.mistakes else ""
        path = output if is_file else output / f"{safe_name(checkpoint.behavior)}-{checkpoint.step}{mistakes}.onnx"
        write_for_user(path.expanduser(), model)
        say(f"Exported {path}: {checkpoint.behavior!r} at step {checkpoint.step}, for {ENGINE_NAMES[engine]}.")
        if checkpoint.score:
            without = ", without the mistakes" if mistakes else ""
            say(f"Its score is {checkpoint.score_value:.3f} ({checkpoint.measure}){without}.")
