"""The errors of the environment layer, under the names that ML-Agents scripts catch."""


class UnityException(Exception):
    """Base of every error that a game or its use can cause."""


class UnityEnvironmentException(UnityException):
    """The game is missing, exited, unsupported, already closed, or sent something unreadable."""


class UnityCommunicationException(UnityException):
    """A side channel that only sends received a message."""


class UnityCommunicatorStoppedException(UnityException):
    """The game said goodbye: it quit, or Stop was pressed in the Editor."""


class UnityObservationException(UnityException):
    """An observation disagrees with its spec or cannot be decoded."""


class UnityActionException(UnityException):
    """An action has the wrong shape, holds a NaN, or names an unknown behavior."""


class UnityTimeOutException(UnityException):
    """The game did not call within the time allowed."""


class UnitySideChannelException(UnityException):
    """A side channel was given values that it cannot send."""


class UnityPolicyException(UnityException):
    """For policies and trainers to raise. This package never does."""


class UnityWorkerInUseException(UnityException):
    """The port is taken. Scripts catch this to try the next `worker_id`."""

    def __init__(self, worker_id: int, port: int | None = None) -> None:
        super().__init__(worker_id, port)
        self.worker_id = worker_id
        self.port = port

    def __str__(self) -> str:
        return (
            f"Port {self.port} (worker {self.worker_id}) is in use, probably by another trainer. "
            "Close that one, or choose another port."
        )
