"""The old names for finding and starting a build."""

import logging
import subprocess
import sys
from collections.abc import Sequence

from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.launch import PRACTICE_PREFIX, find_build

logger = logging.getLogger(__name__)


def get_platform() -> str:
    return sys.platform


def validate_environment_path(env_path: str) -> str | None:
    """Returns the executable that `env_path` stands for, or None if there is none that can be run."""
    try:
        command = find_build(env_path)
    except UnityEnvironmentException:
        return None
    return env_path if env_path.startswith(PRACTICE_PREFIX) else command[0]


def launch_executable(file_name: str, args: Sequence[str]) -> subprocess.Popen[bytes]:
    command = [*find_build(file_name), *args]
    output = None if logger.isEnabledFor(logging.DEBUG) else subprocess.DEVNULL
    try:
        # In a session of its own, Ctrl-C reaches the script alone, which can then close the game in order.
        return subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    except OSError as error:
        raise UnityEnvironmentException(
            f"Cannot start {command[0]}: {error.strerror}. Is it a build for this system?"
        ) from None
