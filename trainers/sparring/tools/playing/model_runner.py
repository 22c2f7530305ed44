"""Feeds a model as the game's own Unity package would, so that what goes wrong there goes wrong here too."""

import numpy as np

from sparring.tools.playing.interface import Model
from sparring_envs import ActionTuple
from sparring_envs.records import Records, as_float


class ModelRunner:
    """Runs a model for one team of one game, and keeps its agents' memories.

    Each record is a row of the batch, an ending too. That dummy row has an empty memory, and the memory that comes out
    begins the agent's next episode, unless that episode begins in the same batch.
    """

    def __init__(self, model: Model, deterministic: bool) -> None:
        self._model = model
        self._deterministic = deterministic
        self._memories: dict[int, np.ndarray] = {}
        self._last_obs: list[np.ndarray] = []

    def decide(self, records: Records) -> ActionTuple:
        """Returns the actions for the records that are not `done`."""
        if not self._model.memory_size:
            records = records.select(~records.done)  # A dummy row would leave nothing behind.
        if not len(records.done):
            return self._model.actions.empty_action(0)
        self._last_obs = [self._fed(sensor, as_float(each), records.done) for sensor, each in enumerate(records.obs)]
        allowed = ~records.forbidden | records.done[:, None] if records.forbidden.shape[1] else None
        actions, after = self._model.decide(self._last_obs, allowed, self._recall(records), self._deterministic)
        if after is not None:
            endings_first = np.argsort(~records.done, kind="stable")
            self._memories |= zip(records.agent_id[endings_first].tolist(), after[endings_first], strict=True)
        return ActionTuple(actions.continuous[~records.done], actions.discrete[~records.done])

    def _fed(self, sensor: int, obs: np.ndarray, done: np.ndarray) -> np.ndarray:
        """Returns a sensor's input. One that is not cleared keeps the last batch's values, unless it is resized."""
        fed = obs.copy()
        is_stale = sensor in self._model.uncleared and self._last_obs and len(self._last_obs[sensor]) == len(obs)
        fed[done] = self._last_obs[sensor][done] if is_stale else 0
        return fed

    def _recall(self, records: Records) -> np.ndarray | None:
        if not self._model.memory_size:
            return None
        for agent in records.agent_id[records.done].tolist():
            self._memories.pop(agent, None)
        empty = np.zeros(self._model.memory_size, np.float32)
        return np.stack([self._memories.get(agent, empty) for agent in records.agent_id.tolist()])
