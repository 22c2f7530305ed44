"""Play a model, and write its episodes as a .demo file."""

import argparse
from pathlib import Path

from sparring.base.errors import SparringError
from sparring.base.terminal import say
from sparring.cli.arguments import add_checkpoint, positive
from sparring.cli.playing import MODEL, add_game_arguments, locate, set_up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("--output", required=True, metavar="FILE", help="The .demo file to write.")
    add("--force", action="store_true", help="Replace that file if it exists.")
    add_checkpoint(parser)
    add("--episodes", type=positive, default=100, metavar="N", help="Episodes to record, from all agents together.")
    add("--deterministic", action="store_true", help="Take the most likely actions, and do not sample.")
    add("--behavior", metavar="NAME", help="The behavior to record, if the game has several.")
    add_game_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    output = Path(arguments.output).expanduser()
    if output.suffix.lower() != ".demo":
        raise SparringError(f"--output is {output}, but must end in .demo.")
    if output.exists() and not arguments.force:
        raise SparringError(f"{output} exists, and is left as it is. Give --output another name, or add --force.")
    setup = set_up(locate(arguments.model, arguments), arguments)
    from sparring.tools.imitation.record import Recorder
    from sparring.tools.playing.play import play

    with Recorder(output) as recorder, setup.games() as games:
        ((behavior, score),) = play(
            games,
            setup.models,
            arguments.episodes,
            behavior=arguments.behavior,
            deterministic=arguments.deterministic,
            keep=recorder.add,
        ).items()
    steps = round(score.episodes * score.mean_length)
    say(
        f"Recorded {score.episodes} episodes of {behavior!r} in {output}: {steps} steps, with a mean return of "
        f"{score.mean:.3f}."
    )
