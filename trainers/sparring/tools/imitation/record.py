"""Writes played episodes as a demonstration file."""

from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from sparring.base.errors import SparringError
from sparring.base.experience import Table, observations
from sparring.base.files import PARTIAL, rename
from sparring.collect.env_manager import TeamInfo
from sparring.stats.endings import Outcome
from sparring_envs import ActionTuple, DemoWriter
from sparring_envs.demos import MAX_BYTES
from sparring_envs.records import Records


class Recorder(AbstractContextManager["Recorder"]):
    """A context manager that writes episodes one after the other, as if one agent had played them all.

    The file appears whole at the end, or not at all.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._partial = path.with_name(path.name + PARTIAL)
        self._writer: DemoWriter | None = None

    def add(self, episode: Table, outcome: Outcome, team: TeamInfo) -> None:
        if not self._writer:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._writer = DemoWriter(self._partial, team.behavior, team.spec)
        records, action = _as_records(episode), None
        none = np.zeros((len(records.done), 0))
        continuous, discrete = episode.get("continuous_action", none), episode.get("discrete_action", none)
        for row in range(len(records.done)):
            self._writer.add_record(records, row, action)
            action = ActionTuple(continuous[row, None], discrete[row, None])
        if self._partial.stat().st_size > MAX_BYTES:
            raise SparringError(
                f"{self._path} would pass the limit of {MAX_BYTES / 1e9:g} GB for a demo. Record fewer --episodes."
            )

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            if self._writer:
                self._writer.close()
            if self._writer and not error:
                rename(self._partial, self._path)
        except OSError as failure:
            error = failure
        finally:
            if self._writer:
                self._partial.unlink(missing_ok=True)
        if isinstance(error, OSError):
            raise SparringError(f"Cannot write {self._path}: {error.strerror}. Choose another place.") from None


def _as_records(episode: Table) -> Records:
    """Returns an episode as its game sent it, where a reward comes with the next observation."""
    last = episode["last"]
    reward, group_reward = (np.roll(episode[name], 1) for name in ("reward", "group_reward"))
    forbidden = ~episode.get("allowed", np.ones((len(last), 0), bool)) & ~last[:, None]
    group_id = np.full(len(last), episode["group_id"][0])
    timed_out = last & ~episode["done"].any()
    return Records(observations(episode), 0 * group_id, reward, last, timed_out, forbidden, group_id, group_reward)
