"""Plays every model against every other on both sides, and rates them."""

import logging
from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np

from sparring.base.terminal import as_table
from sparring.games.interface import Games
from sparring.stats.matches import ELO_UNIT
from sparring.tools.playing.play import play
from sparring.tools.playing.setup import Setup

logger = logging.getLogger(__name__)

MEAN_RATING = 1200
_RESAMPLES = 500


def play_all(games: Games, players: Mapping[str, Setup]) -> np.ndarray:
    """Returns the wins, draws and losses (players, players, 3) of each player as the first team against each other."""
    results = np.zeros((len(players), len(players), 3), int)
    for (one, name), (other, opponent) in permutations(enumerate(players), 2):
        games.reset()
        first = players[name]
        second = players[opponent]
        scores = play(games, first.models, first.episodes, deterministic=first.deterministic, opponents=second.models)
        # Each match is counted from the first team's side only, and by one of its behaviors.
        score = min(scores.values(), key=lambda each: each.played.is_opponent)
        results[one, other] = score.wins, score.draws, score.losses
        logger.info("%s against %s: won %d, drew %d, lost %d.", name, opponent, *results[one, other])
    return results


def both_sides(results: np.ndarray) -> np.ndarray:
    """Adds each player's results as the second team to those as the first."""
    return results + results.swapaxes(-2, -3)[..., ::-1]


def ratings(results: np.ndarray, added_draws: float = 1) -> np.ndarray:
    """Returns the Elo ratings (..., players) under which results (..., players, players, 3) are the most likely.

    This is the Bradley-Terry model, fitted by Newton's method. A draw is half a win. Each pair is given one more draw,
    so that a player who always wins has a finite rating.
    """
    totals = both_sides(results)
    count = totals.shape[-2]
    points = totals[..., 0] + totals[..., 1] / 2 + added_draws * (1 - np.eye(count)) / 2
    matches = points + points.swapaxes(-1, -2)
    strength = np.zeros(points.shape[:-1])
    for _ in range(50):
        expected = 1 / (1 + np.exp(strength[..., None, :] - strength[..., None]))
        weights = matches * expected * (1 - expected)
        curvature = np.eye(count) * weights.sum(-1)[..., None] - weights + 1 / count
        gradient = (points - matches * expected).sum(-1)
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        strength += step.clip(-1, 1)
    return MEAN_RATING + ELO_UNIT * (strength - strength.mean(-1, keepdims=True))


def rating_intervals(results: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Returns each rating's 95% interval (players, 2), by a Bayesian bootstrap over the matches of each pairing.

    Its prior is the draw that `ratings` adds, as a quarter of a win and of a loss on each side. After a clean sweep
    the resamples lie to one side of the rating, so the interval is widened to hold it.
    """
    drawn = random.gamma(results + np.array([0.25, 0, 0.25]), size=(_RESAMPLES, *results.shape)) + 1e-9
    low, high = np.percentile(ratings(drawn, added_draws=0), [2.5, 97.5], axis=0)
    rated = ratings(results)
    return np.column_stack((np.minimum(low, rated), np.maximum(high, rated)))


def tournament(setups: Mapping[str, Setup]) -> dict[str, Any]:
    """Returns each player's rating and results, the best first. The game is that of the first which has one."""
    names = list(setups)
    host = next((each for each in setups.values() if each.settings.env_settings.env_path), setups[names[0]])
    with host.games() as games:
        results = play_all(games, setups)
    rated = ratings(results)
    intervals = rating_intervals(results, np.random.default_rng(host.seed))
    totals = both_sides(results).tolist()
    table = {}
    for one in np.argsort(-rated):
        counts = [{"wins": wins, "draws": draws, "losses": losses} for wins, draws, losses in totals[one]]
        against = {name: each for name, each in zip(names, counts, strict=True) if name != names[one]}
        table[names[one]] = {"rating": rated[one], "interval_95": intervals[one].tolist(), "against": against}
    return table


def describe(table: dict[str, Any]) -> str:
    rows = []
    for rank, (name, each) in enumerate(table.items(), start=1):
        cells = ["{wins}-{draws}-{losses}".format(**each["against"][other]) if other != name else "" for other in table]
        rows.append((rank, name, f"{each['rating']:.0f}", "{:.0f} to {:.0f}".format(*each["interval_95"]), *cells))
    heading = "", "Player", "Rating", "95% interval", *(f"Against {rank}" for rank in range(1, len(table) + 1))
    return f"{as_table(heading, rows)}\nMatches are won-drawn-lost, on both sides together."
