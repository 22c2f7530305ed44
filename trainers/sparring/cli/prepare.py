"""The tools for before training."""

import json
import sys
from contextlib import closing
from pathlib import Path

from sparring.base.errors import SparringError
from sparring.base.files import write_for_user
from sparring.base.terminal import say
from sparring.base.text import printable
from sparring.cli.arguments import GAME_KEYS, Arguments, Parser, positive
from sparring.games.open_games import open_games
from sparring.settings.flags import flag_block
from sparring.settings.load import load_settings, to_yaml
from sparring.settings.overrides import read_overrides
from sparring.settings.run import RunSettings
from sparring.settings.structure import to_plain
from sparring.stats.timers import Timers
from sparring.tools.doctor.diagnosis import facts, problems
from sparring.tools.doctor.installation import examine
from sparring.tools.doctor.survey import play_at_random
from sparring.training.start import check_demos


def add_doctor(parser: Parser) -> None:
    add = parser.add_argument
    add("--editor", action="store_true", help="Examine the game in the Editor. For a build, give --env.")
    add("--seconds", type=positive, default=20, metavar="S", help="The longest that it plays.")
    add("--write-config", metavar="FILE", help="Write a commented starting configuration for the game.")
    parser.add_setting_flags([*GAME_KEYS, "device"], "as for learn")


def run_doctor(arguments: Arguments) -> None:
    """Check the installation. With a game, also look for what would spoil its training."""
    typed = arguments.typed_settings()
    settings = load_settings(None, flag_block(typed))
    config = Path(arguments.write_config).expanduser() if arguments.write_config else None
    if config and config.exists():
        raise SparringError(f"{config} exists, and is left as it is. Give --write-config another name.")
    say("Installation")
    count = 0
    for sound, text in examine(settings):
        if sound:
            say(f"  {text}")
        else:
            say(f"  PROBLEM: {text}")
            count += 1
    if arguments.editor or config or typed.keys() & {"env_path", "editor_port"}:
        count += _examine_game(settings, arguments.seconds, config)
    else:
        say("To examine a game too, add --env BUILD or --editor.")
    if count:
        say(f"Found {count} problem{'s' if count > 1 else ''}.")
        sys.exit(1)
    say("Found no problem.")


def _examine_game(settings: RunSettings, seconds: int, config: Path | None) -> int:
    """Plays the game at random, prints what that shows, and returns the number of problems."""
    seed = max(settings.env_settings.seed, 0)
    count = 0
    with closing(open_games(settings, seed, Timers())) as games:
        surveys, played = play_at_random(games, seconds, seed)
    from sparring.tools.doctor.starter import starting_config, time_estimate

    for survey in surveys:
        estimate = time_estimate(survey, played, settings.env_settings.num_envs)
        messages = list(problems(survey))
        count += len(messages)
        say(f"Behavior {survey.name!r}, with random actions")
        for line in (*facts(survey, played), *estimate, *(f"PROBLEM: {each}" for each in messages)):
            say(f"  {printable(line)}")
    if config:
        write_for_user(config, starting_config(surveys).encode())
        say(f"Wrote a starting configuration to {config}.")
    return count


def add_check(parser: Parser) -> None:
    parser.add_argument("config", help="The YAML file.")
    parser.add_set()
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--yaml", action="store_true", help="Print the resolved settings, with every key, as YAML.")
    form.add_argument("--json", action="store_true", help="Print them as JSON.")


def run_check(arguments: Arguments) -> None:
    """Find the mistakes in a YAML file, without training."""
    settings = load_settings(
        Path(arguments.config).expanduser(), overrides=read_overrides(arguments.set), checking=True
    )
    check_demos(settings)
    if arguments.json:
        say(json.dumps(to_plain(settings), indent=2))
    elif arguments.yaml:
        say(to_yaml(settings, is_ascii=True).rstrip())  # It reads back the same, whatever the console's encoding.
    else:
        names = [repr(name) for name in settings.behaviors]
        if settings.default_settings:
            names.append("any other behavior")
        say(f"{arguments.config} is fine. It has settings for {', '.join(names) or 'no behavior'}.")
