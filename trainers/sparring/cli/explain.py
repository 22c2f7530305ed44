"""Show what a model does, which observations it goes by, and its worst episode."""

import argparse
import json
from pathlib import Path

import numpy as np

from sparring.base.files import write_for_user
from sparring.base.terminal import say
from sparring.cli.arguments import IMAGE_FORMATS, add_checkpoint, image_format, positive
from sparring.cli.playing import MODEL, add_game_arguments, locate, set_up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add_checkpoint(parser)
    add("--episodes", type=positive, default=50, metavar="N", help="Episodes to play.")
    add("--deterministic", action="store_true", help="Take the most likely actions, and do not sample.")
    add("--behavior", metavar="NAME", help="The behavior to explain, if the game has several.")
    add("--output", default="explain.png", metavar="FILE", help=f"The figure: {', '.join(IMAGE_FORMATS)}.")
    add("--json", action="store_true", help="Print the figures as JSON.")
    add_game_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    output = Path(arguments.output).expanduser()
    file_format = image_format(output)
    setup = set_up(locate(arguments.model, arguments), arguments)
    from sparring.base.experience import join_tables
    from sparring.tools.explanation.analysis import Sample, action_use, dependence
    from sparring.tools.explanation.figure import draw
    from sparring.tools.explanation.report import describe
    from sparring.tools.playing.play import play

    sample = Sample()
    with setup.games() as games:
        ((behavior, score),) = play(
            games,
            setup.models,
            arguments.episodes,
            behavior=arguments.behavior,
            deterministic=arguments.deterministic,
            keep=sample.add,
        ).items()
    spec = score.played.team.spec
    actions = join_tables(sample.actions)
    facts = {"behavior": behavior} | score.figures("model", "episodes", "mean", "returns")
    facts["actions"] = action_use(actions, spec.action_spec)
    facts["sensors"] = dependence(score.played.player.model, sample.episodes, spec, np.random.default_rng(setup.seed))
    title = f"{behavior!r}, played by {score.model}"
    write_for_user(output, draw(title, facts, actions, sample.worst, file_format))
    text = f"{title}\n\n{describe(facts, sample.worst)}\n\nThe figure is in {output}."
    say(json.dumps(facts, indent=2) if arguments.json else text)
