"""A commented first configuration and an estimate of the training time, from what random play showed of a game."""

import json
import math
from collections.abc import Iterator, Sequence

from sparring.settings.algorithms import DACSettings
from sparring.tools.doctor.survey import Survey
from sparring.training.auto import choose_trainer, is_large
from sparring.training.progress.stopping import GROWTH
from sparring_envs.system import usable_cores


def starting_config(surveys: Sequence[Survey]) -> str:
    """Returns a commented YAML configuration that suits the surveyed behaviors."""
    lines = ["# A first configuration, from `sparring doctor`. `sparring docs settings` has every key.", "behaviors:"]
    teams = {team for survey in surveys for team in survey.teams}
    for survey in surveys:
        lines.append(f"  {json.dumps(survey.name, ensure_ascii=not survey.name.isprintable())}:")
        lines += [f"    {line:<26} # {comment}" for line, comment in _block(survey, self_play=len(teams) > 1)]
    return "\n".join(lines) + "\n"


def time_estimate(survey: Survey, seconds: float, copies: int) -> Iterator[str]:
    """Yields how long `auto` may train, and how many copies of the game would help. `copies` played for `seconds`."""
    images = any(len(each.shape) == 3 for each in survey.spec.observation_specs)
    steps = DACSettings.typical_steps * (4 if images or is_large(survey.spec) else 1)
    game_speed = max(survey.steps, 1) / seconds
    learner_speed = DACSettings.typical_speed / (4 if images else 1)
    minutes = math.ceil(steps / min(game_speed, learner_speed) / 60)
    yield f"Training: about {minutes:,} minutes, if it takes {steps:,} steps to learn. A hard game takes more"
    yield f"Stopping: `auto` goes on to {GROWTH} times the steps at which it last improved, or longer"
    # One core is the learner's.
    wanted = min(math.ceil(copies * learner_speed / game_speed), usable_cores() - 1)
    if wanted > copies:
        yield f"Copies: the game is the slower part, so train a build with --num-envs {wanted}"
    elif game_speed < learner_speed:
        yield "Copies: the game is the slower part, but there is no core for another copy. Put more agents in the scene"
    else:
        yield "Copies: the game keeps the learner busy, so a higher --num-envs would not help"


def _block(survey: Survey, self_play: bool) -> Iterator[tuple[str, str]]:
    trainer, reason = choose_trainer(groups_need_lstm=False)
    yield "trainer_type: auto", f"It will choose {trainer}, because {reason}."
    if self_play:
        yield "#self_play: {}", "It begins by itself if the teams' rewards oppose each other. This forces it."
    if any(len(each.shape) > 1 for each in survey.spec.observation_specs):  # `auto` remembers vectors by itself.
        yield "#network_settings:", "To remember what a camera, a grid or a list showed,"
        yield "#  memory: {}", "remove the first # of these two lines."
