"""An exported model's score on fresh episodes: 0 is random play, and 1 is the optimum."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from scripts.measure.generated.game import Game
from scripts.measure.generated.simulator import Simulator
from scripts.measure.generated.solver import optimum, random_value
from sparring_envs import ActionTuple

Player = Callable[[Simulator], ActionTuple]
STANDARD_ERROR = 0.01
_BATCH = 2000


def play(simulator: Simulator, player: Player) -> np.ndarray:
    """Returns each agent's return in one episode, as the sum of the mean rewards of what it did."""
    returns, playing = np.zeros(len(simulator.state)), np.ones(len(simulator.state), bool)
    while playing.any():
        outcome = simulator.step(player(simulator))
        returns += playing * outcome.mean_reward
        playing &= ~outcome.done
    return returns


def score(game: Game, new_player: Callable[[], Player]) -> float:
    """Plays until the score's standard error is small. Each batch of episodes gets a player with an empty memory."""
    random = np.random.default_rng([game.seed, 2])
    low, high = random_value(game), optimum(game)
    scores = np.empty(0)
    while not len(scores) or scores.std() > STANDARD_ERROR * len(scores) ** 0.5:
        returns = play(Simulator(game, _BATCH, random), new_player())
        scores = np.append(scores, (returns - low) / (high - low))
    return float(scores.mean())


def score_model(game: Game, model: Path) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    onnxruntime.set_seed(game.seed)
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return score(game, lambda: ModelPlayer(session))


class ModelPlayer:
    """Acts as Unity does by default: with the model's sampled actions, its masks and its memory."""

    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self._session = session
        self._shapes = {each.name: each.shape[1:] for each in session.get_inputs()}
        self._outputs = [each.name for each in session.get_outputs()]
        self._memory: np.ndarray | None = None

    def __call__(self, simulator: Simulator) -> ActionTuple:
        agents = len(simulator.state)
        if self._memory is None and "recurrent_in" in self._shapes:
            self._memory = np.zeros((agents, self._shapes["recurrent_in"][-1]))
        given = {"obs_0": simulator.observe(), "action_masks": ~simulator.forbidden(), "recurrent_in": self._memory}
        feed = {
            name: np.asarray(given[name], "f").reshape(agents, *[1] * (len(shape) - 1), shape[-1])
            for name, shape in self._shapes.items()
        }
        out = dict(zip(self._outputs, self._session.run(None, feed), strict=True))
        self._memory = out.get("recurrent_out")
        parts = (out.get(name, np.empty(0)) for name in ("continuous_actions", "discrete_actions"))
        return ActionTuple(*(each.reshape(agents, each.size // agents) for each in parts))
