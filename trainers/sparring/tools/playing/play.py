"""`play`: the one way in which the tools play fixed models and score them."""

from collections.abc import Mapping

from sparring.games.interface import Games
from sparring.tools.playing.assignment import ModelAssignment
from sparring.tools.playing.evaluator import Evaluator, Keep, Scores
from sparring.tools.playing.models import LoadedModel


def play(
    games: Games,
    models: Mapping[str, LoadedModel],
    episodes: int,
    *,
    behavior: str | None = None,
    deterministic: bool = False,
    opponents: Mapping[str, LoadedModel] | None = None,
    team: int | None = None,
    keep: Keep | None = None,
) -> Scores:
    """Plays until `episodes` are scored for each behavior, or for `behavior` alone.

    With `opponents`, the `models` play only `team`, which defaults to the lowest, and each team is scored apart.
    `keep` is given each episode that counts, with its steps. Only one behavior can then be scored.
    """
    assignment = ModelAssignment(models, opponents, team, behavior, only_one=keep is not None)
    scores = Evaluator(assignment, episodes, deterministic, keep).play(games)
    assignment.check_teams()
    return scores
