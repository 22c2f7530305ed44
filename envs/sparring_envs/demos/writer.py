"""Writes a `.demo` file."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import ArrayLike

from sparring_envs.demos.layout import BRAIN_AT, OWN_NAME, WRITTEN_AS, delimited
from sparring_envs.exceptions import UnityActionException, UnityObservationException
from sparring_envs.records import Records
from sparring_envs.specs import ActionTuple, BehaviorSpec
from sparring_envs.wire import schema
from sparring_envs.wire.encode import field
from sparring_envs.wire.unity_side import RecordWriter, encode_brain


class DemoWriter(AbstractContextManager["DemoWriter"]):
    """Writes one agent's demonstration file as Unity does.

    It is a context manager, and a file that is not closed still reads.
    """

    def __init__(self, path: str | os.PathLike[str], behavior_name: str, spec: BehaviorSpec) -> None:
        self._spec = spec
        self._writer = RecordWriter(spec, WRITTEN_AS)
        self._meta = schema.messages.DemonstrationMeta(api_version=1, demonstration_name=OWN_NAME)
        self._episodes = 0
        self._reward = 0.0
        self._file = open(path, "wb")  # noqa: SIM115
        self._file.write(delimited(self._meta.SerializeToString()).ljust(BRAIN_AT, b"\0"))
        self._file.write(delimited(encode_brain(behavior_name, spec.action_spec, WRITTEN_AS)))

    def add(
        self,
        obs: Sequence[ArrayLike],
        action: ActionTuple | None = None,
        reward: float = 0.0,
        done: bool = False,
        interrupted: bool = False,
        action_mask: Sequence[ArrayLike] | None = None,
        group_reward: float = 0.0,
        group_id: int = 0,
    ) -> None:
        """Writes one record: an observation for each sensor, with the action that led to it.

        The action is None at the start of an episode. `action_mask` is for the choice that follows this observation,
        as in a `DecisionStep`: an array for each branch, True where a choice is forbidden.
        """
        sensors = [np.asarray(sensor)[None] for sensor in obs]
        actions = self._spec.action_spec
        shapes = [each.shape[1:] for each in sensors]
        expected = [each.shape for each in self._spec.observation_specs]
        if shapes != expected:
            raise UnityObservationException(f"Expected observations of shapes {expected}, but got {shapes}.")
        action = action or actions.empty_action(1)
        one_row = (1, actions.continuous_size), (1, actions.discrete_size)
        if (action.continuous.shape, action.discrete.shape) != one_row:
            raise UnityActionException(f"Expected one row of actions ({actions}), but got {action}.")
        masks = [np.zeros(size) for size in actions.discrete_branches] if action_mask is None else action_mask
        if (sizes := [np.shape(each) for each in masks]) != [(size,) for size in actions.discrete_branches]:
            raise UnityActionException(f"Expected a mask for each branch ({actions}), but got the shapes {sizes}.")
        sensors = [each if each.ndim == 4 else each.astype(np.float32) for each in sensors]
        record = Records(
            obs=sensors,
            agent_id=np.zeros(1, np.int32),
            reward=np.array([reward]),
            done=np.array([done], bool),
            interrupted=np.array([interrupted], bool),
            forbidden=np.concatenate([[], *masks]).astype(bool)[None],
            group_id=np.array([group_id], np.int32),
            group_reward=np.array([group_reward]),
        )
        self.add_record(record, 0, action)

    def add_record(self, records: Records, row: int, action: ActionTuple | None) -> None:
        """Writes one of a game's records whole, with the action that led to it."""
        record = records.select(np.array([row]))._replace(agent_id=np.zeros(1, np.int32))
        action = action or self._spec.action_spec.empty_action(1)
        sent = schema.messages.AgentAction(continuous_actions=action.continuous[0], discrete_actions=action.discrete[0])
        self._file.write(delimited(field(1, self._writer.write(record)[0]) + field(2, sent.SerializeToString())))
        self._meta.number_steps += 1
        self._episodes += bool(record.done[0])
        self._reward += float(record.reward[0])

    def close(self) -> None:
        if not self._file.closed:
            # Unity counts an unfinished episode at the end, whether there is one or not.
            self._meta.number_episodes = self._episodes + 1
            self._meta.mean_reward = self._reward / (self._episodes + 1)
            self._file.seek(0)
            self._file.write(delimited(self._meta.SerializeToString()))
            self._file.close()

    def __exit__(self, *error: object) -> None:
        self.close()
