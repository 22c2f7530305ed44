"""The errors of the environment layer, under the names that ML-Agents scripts catch."""


class UnityException(Exception):
    """Serves as the base class of every error that a game or its use can cause."""


class UnityEnvironmentException(UnityException):
    """Raised when the game is missing, has exited, is unsupported or already closed, or sent something unreadable."""


class UnityCommunicationException(UnityException):
    """Raised when a side channel that only sends receives a message."""


class UnityCommunicatorStoppedException(UnityException):
    """Raised when the game closes the connection: it quit, or Stop was pressed in the Editor."""


class UnityObservationException(UnityException):
    """Raised when an observation disagrees with its spec or cannot be decoded."""


class UnityActionException(UnityException):
    """Raised when an action has the wrong shape, holds a NaN, or names an unknown behavior."""


class UnityTimeOutException(UnityException):
    """Raised when the game does not call within the timeout."""


class UnitySideChannelException(UnityException):
    """Raised when a side channel is given values that it cannot send."""


class UnityPolicyException(UnityException):
    """Reports an error in a policy. It is for policies and trainers to raise: this package never does."""


class UnityWorkerInUseException(UnityException):
    """Raised when the port is taken. Scripts catch this to try the next `worker_id`."""

    def __init__(self, worker_id: int, port: int | None = None) -> None:
        super().__init__(worker_id, port)
        self.worker_id = worker_id
        self.port = port

    def __str__(self) -> str:
        return (
            f"Port {self.port} (worker {self.worker_id}) is in use, probably by another trainer. "
            "Close that one, or choose another port."
        )
