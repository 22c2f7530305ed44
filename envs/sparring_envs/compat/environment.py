"""`UnityEnvironment` with the private names that wrappers read, and the small names around it."""

import logging
import subprocess
import uuid
from collections.abc import Iterator, Mapping
from operator import attrgetter

from sparring_envs import environment
from sparring_envs.side_channels import StatsAggregationMethod
from sparring_envs.side_channels.standard import SendOnlyChannel
from sparring_envs.specs import BehaviorSpec

logger = logging.getLogger(__name__)

# Scripts test these to choose an API, so they name the release whose API this is.
VERSION = "1.1.0"
RELEASE_TAG = "release_22"

StatList = list[tuple[float, StatsAggregationMethod]]


class UnityEnvironment(environment.UnityEnvironment):
    """Extends Sparring's `UnityEnvironment` with the private attributes that ML-Agents wrappers read."""

    _env_specs = property(attrgetter("_connection.specs"))
    _env_state = property(attrgetter("_steps"))
    _env_actions = property(attrgetter("_actions"))
    _loaded = property(attrgetter("_close.alive"))
    _port = property(attrgetter("_connection.port"))
    _side_channel_manager = property(attrgetter("_connection._channel_manager"))
    _warned_of_images = False

    @property
    def behavior_specs(self) -> Mapping[str, BehaviorSpec]:
        """Returns the specs as a `BehaviorMapping`, which scripts can send to another process."""
        return BehaviorMapping(self._connection.specs)

    def reset(self) -> None:
        super().reset()
        package = self._connection.package
        specs = self.behavior_specs.values()
        images = [each.shape for spec in specs for each in spec.observation_specs if len(each.shape) == 3]
        if images and package and package.number < (3,) and not self._warned_of_images:
            self._warned_of_images = True
            logger.warning(
                "Images are channel-first here, as in %s. For Unity package %s, ML-Agents gave (height, width, "
                "channels). If the script expects that, use numpy.moveaxis(images, 1, -1).",
                images[0],
                package.version,
            )

    @property
    def _process(self) -> subprocess.Popen[bytes] | None:
        player = self._connection._player
        return player.process._process if player and self._loaded else None


class BehaviorMapping(Mapping[str, BehaviorSpec]):
    """Maps behavior names to their specs, read-only."""

    def __init__(self, specs: Mapping[str, BehaviorSpec]) -> None:
        self._specs = specs

    def __getitem__(self, name: str) -> BehaviorSpec:
        return self._specs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)

    def __len__(self) -> int:
        return len(self._specs)


class DefaultTrainingAnalyticsSideChannel(SendOnlyChannel):
    """Replaces ML-Agents' analytics side channel with one that sends nothing."""

    CHANNEL_ID = uuid.UUID("b664a4a9-d86f-5a5f-95cb-e8353a7e8356")

    def __init__(self) -> None:
        super().__init__(self.CHANNEL_ID)

    def environment_initialized(self) -> None:
        """Queues nothing: Sparring sends no usage analytics."""
