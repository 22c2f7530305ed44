"""The games of the learning benchmark: each one's mark, its tuned file, and how a model is scored in it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparring.tools.playing.models import find_models
from sparring.tools.playing.onnx_model import OnnxModel
from sparring.tools.playing.setup import set_up
from sparring_envs.practice.turns.poker import FACING_LATE_BET, OPENING, Poker
from support.peer_steps import CASES
from support.samples import ROOT, SAMPLES, UNITY_CONFIGS
from support.side_by_side import PLAYER
from support.targets import target_of

UNITY_SOCCER = SAMPLES / "examples" / "SoccerTwos.onnx"
MOST_ARENAS = 34
"""So that an arena plays several episodes, since its first may begin unlike the rest."""
SEED = 1000
"""Of the episodes that are scored, which no run is trained on."""


def play(game, model, deterministic, episodes, *, seats=1, opponent=None):
    """Plays an .onnx file as `sparring eval` does. An arena has `seats` of its agents.

    An `opponent` is the game's own. "random", or the path of a model, plays the other team.
    """
    against_team = opponent == "random" or isinstance(opponent, Path)
    arguments = ["--game", *game.split(), "--agents", str(min(episodes, MOST_ARENAS) * seats * (1 + against_team))]
    arguments += ["--opponent", opponent] if opponent and not against_team else []
    flags = {"env_path": PLAYER, "env_args": arguments, "seed": SEED + episodes}
    setup = set_up(model, flags, {}, None, "last", 0)._replace(episodes=episodes * seats, deterministic=deterministic)
    scores = setup.play(
        opponents=find_models(None if opponent == "random" else opponent, None, "last", SEED) if against_team else None
    )
    return next(score for score in scores.values() if not score.played.is_opponent)


def mean_return(*what, **how):
    return play(*what, **how).mean


def share_of_wins(*what, **how):
    """Of the matches against another team, or else of the episodes."""
    score = play(*what, **how)
    matches = score.wins + score.draws + score.losses
    return score.wins / matches if matches else score.endings.get("won", {"share": 0})["share"]


def against_perfect_play(game, model, deterministic, episodes):
    """The mean of ten times as many games, since losses are few and games are quick."""
    return mean_return(game, model, deterministic, 10 * episodes, opponent="perfect")


def share_of_decided(*what, **how):
    score = play(*what, **how)
    return score.wins / max(score.wins + score.losses, 1)


def winners_return(*what, **how):
    """What the better side earns when the model plays both, as Doubles itself scores an episode."""
    return 2 * float(np.maximum(play(*what, **how).returns, 0).mean())


def less_exploitability(game, model, deterministic, episodes):
    """What the model wins in a hand of poker against its best reply, from its choices in every situation."""
    player, draws = OnnxModel(model, SEED), 200 * episodes

    def chances(obs, allowed):
        memory = None
        if player.memory_size:  # Only a late bet follows a move of its own, which was the opening one.
            openings = np.hstack((obs[:, :3], np.eye(4, dtype="f")[[OPENING] * len(obs)]))
            _, memory = player.decide([openings], allowed, np.zeros((len(obs), player.memory_size), "f"), deterministic)
            memory = (memory * obs[:, 3 + FACING_LATE_BET, None]).repeat(draws, 0)
        choices, _ = player.decide([obs.repeat(draws, 0)], allowed.repeat(draws, 0), memory, deterministic)
        return np.eye(allowed.shape[1])[choices.discrete.reshape(len(obs), draws)].mean(axis=1)

    return -Poker().exploitability(chances)


class Yardstick(NamedTuple):
    game: str
    """As `sparring-practice --game` takes it, with any further flags."""
    mark: float
    interval: int
    """The steps between checkpoints, and so before the first score."""
    tuned: Path | None = None
    score: Callable = mean_return
    agents: int | None = None
    """In the scene that is trained on, if not the game's own number."""
    against_unity: Callable | None = None
    """A second score, for models that are near the mark."""


def unity(game, mark, config, score=mean_return):
    return Yardstick(game, mark, 20_000, UNITY_CONFIGS[config], score)


def own_task(name):
    return f"gym:scripts.measure.standard_tasks:Sparring/{name}"


UNITY_GAMES = {
    "PushBlock": unity("PushBlock", 4.5, "ppo/PushBlock"),
    "Hallway": unity("Hallway", 0.85, "ppo/Hallway"),
    "Pyramids": unity("Pyramids", 1.4, "ppo/Pyramids"),
    "GridWorld": unity("GridWorld", 0.9, "ppo/GridWorld"),
    "FoodCollector": unity("FoodCollector", 50, "ppo/FoodCollector"),
    "Sorter": unity("Sorter --tiles 2", 1.3, "ppo/Sorter_curriculum"),
    "SoccerTwos": unity(
        "SoccerTwos", 0.8, "poca/SoccerTwos", partial(share_of_wins, seats=2, opponent="random")
    )._replace(against_unity=partial(share_of_decided, seats=2, opponent=UNITY_SOCCER), interval=100_000),
    "DungeonEscape": unity("DungeonEscape", 0.8, "poca/DungeonEscape", partial(share_of_wins, seats=3)),
    "CooperativePushBlock": unity("CooperativePushBlock", 8.8, "poca/PushBlockCollab", partial(mean_return, seats=3)),
}
OTHER_GAMES = {
    "TicTacToe": Yardstick("TicTacToe", -0.05, 15_000, score=against_perfect_play),
    "ConnectFour": Yardstick("ConnectFour", 0.8, 50_000, score=partial(share_of_wins, opponent="win-or-block")),
    "Poker": Yardstick("Poker", -0.03, 10_000, score=less_exploitability),
    "Foraging": Yardstick(
        "gym:lbforaging:Foraging-8x8-2p-2f-coop-v3 --as-group", 0.9, 50_000, score=partial(mean_return, seats=2)
    ),
    "Walker2d": Yardstick("gym:Walker2d-v4", 2500, 20_000, UNITY_CONFIGS["ppo/Crawler"]),
    "Ant": Yardstick("gym:Ant-v4", 2500, 20_000, UNITY_CONFIGS["ppo/Crawler"]),
    "LunarLander": Yardstick("gym:LunarLander-v3", 200, 10_000, UNITY_CONFIGS["ppo/PushBlock"]),
    "Breakout": Yardstick(own_task("Breakout"), 10, 10_000),
    "DoorKey-6x6": Yardstick(own_task("DoorKey-6x6"), 0.9, 10_000),
    "DoorKey-8x8": Yardstick(own_task("DoorKey-8x8"), 0.9, 10_000),
    "PositionOnlyCartPole": Yardstick(own_task("PositionOnlyCartPole"), 0.9, 10_000),
    "River": Yardstick("River", 0.62, 2000),
    "Kart": Yardstick("Kart", 50, 10_000),
    "Platformer": Yardstick("Platformer", 0.9, 10_000, score=share_of_wins),
    "Shooter": Yardstick("Shooter", 20, 10_000),
    "CartPole": Yardstick("gym:CartPole-v1", 475, 10_000, ROOT / "config/gym/CartPole.yaml"),
    "Pendulum": Yardstick("gym:Pendulum-v1", -180, 2000, ROOT / "config/gym/Pendulum.yaml"),
    "Hopper": Yardstick("gym:Hopper-v4", 2000, 50_000, ROOT / "config/gym/Hopper.yaml"),
}
PRACTICE_GAMES = [case for case in CASES if "/" not in case]
NAMES = [*UNITY_GAMES, *OTHER_GAMES, *PRACTICE_GAMES, "Balance-512"]


def yardstick(name):
    if name == "Balance-512":
        return yardstick("Balance")._replace(agents=512, interval=10_000)
    if name not in PRACTICE_GAMES:
        return (UNITY_GAMES | OTHER_GAMES)[name]
    tuned = ROOT / "config" / f"{name}.yaml"
    if name == "Doubles":
        return Yardstick(name, target_of(name), 5000, tuned, partial(winners_return, seats=4))
    if name == "Gate":
        return Yardstick(name, target_of(name), 1000, tuned, partial(mean_return, seats=2))
    return Yardstick(name, target_of(name), 1000, tuned)
