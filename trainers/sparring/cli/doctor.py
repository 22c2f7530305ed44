"""Check the installation. With a game, also look for what would spoil its training."""

import argparse
import sys
from contextlib import closing
from pathlib import Path

from sparring.base.errors import SparringError
from sparring.base.files import write_for_user
from sparring.base.terminal import say
from sparring.base.text import printable
from sparring.cli.arguments import GAME_KEYS, add_setting_flags, positive, typed_settings
from sparring.games.open_games import open_games
from sparring.settings.flags import flag_block
from sparring.settings.load import load_settings
from sparring.settings.run import RunSettings
from sparring.stats.timers import Timers
from sparring.tools.doctor.diagnosis import facts, problems
from sparring.tools.doctor.installation import examine
from sparring.tools.doctor.survey import play_at_random


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--editor", action="store_true", help="Examine the game in the Editor. For a build, give --env.")
    add("--seconds", type=positive, default=20, metavar="S", help="The longest that it plays.")
    add("--write-config", metavar="FILE", help="Write a commented starting configuration for the game.")
    add_setting_flags(parser, [*GAME_KEYS, "device"], "as for learn")


def run(arguments: argparse.Namespace) -> None:
    typed = typed_settings(arguments)
    settings = load_settings(None, flag_block(typed))
    config = Path(arguments.write_config).expanduser() if arguments.write_config else None
    if config and config.exists():
        raise SparringError(f"{config} exists, and is left as it is. Give --write-config another name.")
    say("Installation")
    count = 0
    for sound, text in examine(settings):
        say(f"  {text}" if sound else f"  PROBLEM: {text}")
        count += not sound
    if arguments.editor or config or typed.keys() & {"env_path", "editor_port"}:
        count += _examine_game(settings, arguments.seconds, config)
    else:
        say("To examine a game too, add --env BUILD or --editor.")
    say(f"Found {count} problem{'s' if count > 1 else ''}." if count else "Found no problem.")
    if count:
        sys.exit(1)


def _examine_game(settings: RunSettings, seconds: int, config: Path | None) -> int:
    seed = max(settings.env_settings.seed, 0)
    count = 0
    with closing(open_games(settings, seed, Timers())) as games:
        surveys, played = play_at_random(games, seconds, seed)
    from sparring.tools.doctor.starter import has_sides, starting_config, time_estimate

    for survey in surveys:
        estimate = time_estimate(survey, played, has_sides(surveys), settings.env_settings.num_envs)
        messages = list(problems(survey))
        count += len(messages)
        say(f"Behavior {survey.name!r}, with random actions")
        for line in (*facts(survey, played), *estimate, *(f"PROBLEM: {each}" for each in messages)):
            say(f"  {printable(line)}")
    if config:
        write_for_user(config, starting_config(surveys).encode())
        say(f"Wrote a starting configuration to {config}.")
    return count
