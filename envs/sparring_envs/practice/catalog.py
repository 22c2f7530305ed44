"""The practice games by name, and the returns of random and of best play."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.practice.game import Scene, SoloScene, World
from sparring_envs.practice.sensor_games import Grid, Seek
from sparring_envs.practice.vector_games import Balance, Corridor, Fetch, Puppet, Rover
from sparring_envs.records import Records
from sparring_envs.specs import ActionSpec, ActionTuple

GAMES: dict[str, Callable[[World, int | None], Scene]] = {
    task.__name__: partial(SoloScene, task) for task in (Balance, Fetch, Rover, Grid, Corridor, Seek, Puppet)
}

Strategy = Callable[[Scene, dict[str, Records]], dict[str, ActionTuple]]


def require_game(name: str) -> str:
    """The game's proper name, whatever the letter case."""
    for game in GAMES:
        if game.lower() == name.lower():
            return game
    raise UnityEnvironmentException(f"There is no practice game {name!r}. Choose from: {', '.join(GAMES)}.")


def mean_return(game: str, strategy: Strategy, episodes: int = 2000, seed: int = 0) -> float:
    """Plays in this process, with no server. It plays on well past one episode of each agent."""
    world = World(np.random.default_rng(seed))
    scene = GAMES[game](world, None)
    records = scene.reset()
    while len(world.returns) < episodes:
        records = scene.step(strategy(scene, records))
    return float(np.mean(world.returns))


def best_return(game: str) -> float:
    return mean_return(game, lambda scene, _: scene.expert())


def random_return(game: str) -> float:
    random = np.random.default_rng(0)

    def play(scene: Scene, records: dict[str, Records]) -> dict[str, ActionTuple]:
        return {
            name: _random_actions(random, scene.specs[name].action_spec, each.forbidden[~each.done])
            for name, each in records.items()
        }

    return mean_return(game, play)


def _random_actions(random: np.random.Generator, spec: ActionSpec, forbidden: np.ndarray) -> ActionTuple:
    scores = np.split(random.random(forbidden.shape) - forbidden, np.cumsum(spec.discrete_branches), axis=1)
    choices = [branch.argmax(axis=1) for branch in scores[:-1]]
    continuous = random.uniform(-1, 1, (len(forbidden), spec.continuous_size))
    return ActionTuple(continuous, np.column_stack(choices) if choices else None)
