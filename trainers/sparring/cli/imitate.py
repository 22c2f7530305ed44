"""Learn a policy from demonstrations, with no game running."""

import argparse
from pathlib import Path

from sparring.base.terminal import say
from sparring.cli.arguments import GAME_KEYS, add_new_run, add_results_dir, add_set, add_setting_flags, typed_settings
from sparring.settings.flags import flag_block
from sparring.settings.load import load_settings
from sparring.settings.overrides import read_overrides

DEFAULTS = {"hyperparameters": {"batch_size": 128, "buffer_size": 2048}, "network_settings": {"normalize": True}}
"""PPO, since it can go on from a cloned policy without first unlearning it."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("demos", metavar="DEMOS", help="A .demo file, or a folder of them.")
    add_new_run(parser)
    add("--config", metavar="FILE", help="A YAML file to take the network from: the one that you will train on with.")
    add_set(parser)
    add("--behavior", metavar="NAME", help="Which behavior's demos to use, or the name to give the only one.")
    add_results_dir(parser)
    add_setting_flags(parser, [*GAME_KEYS, "export_engine"], "kept for later; no game is started")


def run(arguments: argparse.Namespace) -> None:
    config = Path(arguments.config).expanduser() if arguments.config else {"default_settings": DEFAULTS}
    flags = flag_block({"resume": False, "inference": False} | typed_settings(arguments))
    settings = load_settings(config, flags, overrides=read_overrides(arguments.set))
    from sparring.tools.imitation.imitate import imitate

    model, fit = imitate(arguments.demos, settings, arguments.behavior)
    say(f"Wrote {model}. After {fit.gradient_steps} gradient steps, {fit}.")
