"""The practice games by name, the returns of random and of best play, and recordings of the best."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from sparring_envs.demos import DemoWriter
from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.practice.arcade.kart import Kart
from sparring_envs.practice.arcade.platformer import Platformer
from sparring_envs.practice.arcade.river import River
from sparring_envs.practice.arcade.shooter import Shooter
from sparring_envs.practice.game import Scene, SoloScene, World
from sparring_envs.practice.maze import Maze
from sparring_envs.practice.replicas.dungeon import DungeonEscape
from sparring_envs.practice.replicas.food_collector import FoodCollector
from sparring_envs.practice.replicas.grid_world import GridWorld
from sparring_envs.practice.replicas.hallway import Hallway
from sparring_envs.practice.replicas.push_block import CooperativePushBlock, PushBlock
from sparring_envs.practice.replicas.pyramids import Pyramids
from sparring_envs.practice.replicas.replica import Replica
from sparring_envs.practice.replicas.soccer import SoccerTwos
from sparring_envs.practice.replicas.sorter import Sorter
from sparring_envs.practice.sensor_games import Grid, Seek
from sparring_envs.practice.team_games import Doubles, Duel, Gate, Scrum
from sparring_envs.practice.team_scene import TeamScene
from sparring_envs.practice.turns.boards import ConnectFour, TicTacToe
from sparring_envs.practice.turns.poker import Poker
from sparring_envs.practice.turns.scene import Rules, TurnScene
from sparring_envs.practice.vector_games import Balance, Corridor, Fetch, Gust, Puppet, Rover
from sparring_envs.records import Records, random_actions
from sparring_envs.specs import ActionTuple

_TASKS = Balance, Gust, Fetch, Rover, Grid, Corridor, Seek, Puppet, Maze, Kart, Platformer, Shooter, River
_TASK_REPLICAS = GridWorld, FoodCollector, Sorter
WITH_EXPERT: dict[str, Callable[[World, int | None], SoloScene | TeamScene]] = {
    **{task.__name__: partial(SoloScene, task) for task in _TASKS},
    **{match.__name__: partial(TeamScene, match) for match in (Doubles, Duel, Gate, Scrum)},
}
REPLICAS: dict[str, type[Replica]] = {
    each.__name__: each for each in (PushBlock, Hallway, Pyramids, SoccerTwos, DungeonEscape, CooperativePushBlock)
}
TURN_BASED: dict[str, type[Rules]] = {each.__name__: each for each in (TicTacToe, ConnectFour, Poker)}
GAMES: dict[str, Callable[[World, int | None], Scene]] = {
    **WITH_EXPERT,
    **{name: partial(TeamScene, replica) for name, replica in REPLICAS.items()},
    **{task.__name__: partial(SoloScene, task) for task in _TASK_REPLICAS},
    **{name: partial(TurnScene, rules) for name, rules in TURN_BASED.items()},
}

Strategy = Callable[[SoloScene | TeamScene, dict[str, Records]], dict[str, ActionTuple]]


def require_game(name: str) -> str:
    """Returns a practice game's proper name, whatever the letter case, or raises if there is no such game."""
    for game in GAMES:
        if game.lower() == name.lower():
            return game
    raise UnityEnvironmentException(f"There is no practice game {name!r}. Choose from: {', '.join(GAMES)}.")


def mean_return(game: str, strategy: Strategy, episodes: int = 2000, seed: int = 0) -> float:
    """Returns a strategy's mean return over at least `episodes` episodes. It plays in this process, with no server."""
    world = World(np.random.default_rng(seed))
    scene = WITH_EXPERT[game](world, None)
    records = scene.reset()
    while len(world.returns) < episodes:
        records = scene.step(strategy(scene, records))
    return float(np.mean(world.returns))


def best_return(game: str) -> float:
    """Returns the mean episode return of the game's expert."""
    return mean_return(game, lambda scene, _: scene.expert())


def random_return(game: str) -> float:
    """Returns the mean episode return of uniformly random actions."""
    random = np.random.default_rng(0)

    def play(scene: SoloScene | TeamScene, records: dict[str, Records]) -> dict[str, ActionTuple]:
        return {
            name: random_actions(random, scene.specs[name].action_spec, each.forbidden[~each.done])
            for name, each in records.items()
        }

    return mean_return(game, play)


def record_expert(game: str, path: Path, episodes: int, world: World | None = None) -> None:
    """Writes a demonstration file of the expert's play in a one-agent game."""
    world = world or World(np.random.default_rng(0))
    scene = GAMES[game](world, 1)
    if not isinstance(scene, SoloScene):
        names = ", ".join(task.__name__ for task in (*_TASKS, *_TASK_REPLICAS))
        raise UnityEnvironmentException(f"{game} has no single expert to record. Choose one of {names}.")
    ((name, records),) = scene.reset().items()
    action = None
    path.parent.mkdir(parents=True, exist_ok=True)
    with DemoWriter(path, name, scene.specs[name]) as demo:
        while True:
            for row in range(len(records.done)):
                # A second row begins the next episode, so no action led to it.
                demo.add_record(records, row, action if row == 0 else None)
                if len(world.returns) == episodes:
                    return
            action = scene.expert()[name]
            records = scene.step({name: action})[name]
