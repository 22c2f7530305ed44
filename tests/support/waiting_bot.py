"""A lone tic-tac-toe bot that waits between games, so that each ending comes in an exchange of its own."""

import numpy as np

from sparring.tools.playing.model_runner import ModelRunner
from sparring.tools.playing.onnx_model import OnnxModel
from sparring_envs.practice.game import World
from sparring_envs.practice.turns.boards import TicTacToe
from sparring_envs.practice.turns.scene import TurnScene


def share_lost(path, games, package=None):
    """Against a perfect opponent, and fed as `package` feeds it. With none, each game begins with an empty memory."""
    model = OnnxModel(path, seed=0)
    assert model.adapt_to(TicTacToe.spec, package or "")
    runner = ModelRunner(model, deterministic=False)
    world = World(np.random.default_rng(0))
    scene = TurnScene(TicTacToe, world, agents=1, opponent="perfect")
    ((name, records),) = scene.reset().items()
    while len(world.returns) < games:
        if records.done.any() and package:
            runner.decide(records.select(records.done))
        elif records.done.any():
            runner = ModelRunner(model, deterministic=False)
        records = scene.step({name: runner.decide(records.select(~records.done))})[name]
    return np.mean(np.array(world.returns) < 0)
