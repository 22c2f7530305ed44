"""Writes played episodes as a demonstration file."""

from contextlib import AbstractContextManager
from pathlib import Path

from sparring.base.errors import SparringError
from sparring.base.experience import observations
from sparring.base.files import PARTIAL, rename
from sparring.collect.env_manager import TeamInfo
from sparring.games.episodes import Episode
from sparring_envs import ActionTuple, DemoWriter


class Recorder(AbstractContextManager["Recorder"]):
    """A context manager that writes episodes one after the other, as if one agent had played them all.

    The file appears whole at the end, or not at all.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._partial = path.with_name(path.name + PARTIAL)
        self._writer: DemoWriter | None = None

    def add(self, episode: Episode, team: TeamInfo) -> None:
        if not self._writer:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._writer = DemoWriter(self._partial, team.behavior, team.spec)
        obs = observations(episode.table())
        self._writer.add([sensor[0] for sensor in obs])
        for row, ((batch, at), reward) in enumerate(zip(episode.actions, episode.rewards, strict=True), start=1):
            action = ActionTuple(batch.continuous[at, None], batch.discrete[at, None])
            done = row == len(episode.rewards)
            self._writer.add([sensor[row] for sensor in obs], action, reward, done, done and episode.interrupted)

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
