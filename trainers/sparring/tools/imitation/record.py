"""Writes played episodes as a demonstration file."""

from contextlib import AbstractContextManager
from pathlib import Path

from sparring.base.errors import SparringError
from sparring.base.files import PARTIAL, rename
from sparring.collect.env_manager import TeamInfo
from sparring.games.episodes import Episode
from sparring_envs import ActionTuple, DemoWriter
from sparring_envs.demos import MAX_BYTES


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
        actions = [ActionTuple(batch.continuous[at, None], batch.discrete[at, None]) for batch, at in episode.actions]
        for (records, row), action in zip(episode.records, [None, *actions], strict=True):
            self._writer.add_record(records, row, action)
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
