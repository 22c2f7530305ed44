"""The channels that Unity's package brings with it."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, IntEnum
from typing import NamedTuple

from sparring_envs.exceptions import UnityCommunicationException, UnityEnvironmentException, UnitySideChannelException
from sparring_envs.side_channels.channel import SideChannel
from sparring_envs.side_channels.messages import IncomingMessage, OutgoingMessage


class SendOnlyChannel(SideChannel):
    """Serves as the base class of side channels that raise if the game writes to them."""

    def on_message_received(self, msg: IncomingMessage) -> None:
        raise UnityCommunicationException(f"{type(self).__name__} only sends, but the game wrote to it.")


class EngineConfig(NamedTuple):
    """Holds Unity's engine settings. None leaves a setting as it is."""

    width: int | None
    height: int | None
    quality_level: int | None
    time_scale: float | None
    target_frame_rate: int | None
    capture_frame_rate: int | None

    @staticmethod
    def default_config() -> "EngineConfig":
        return EngineConfig(80, 80, 1, 20.0, -1, 60)


class EngineConfigurationChannel(SendOnlyChannel):
    """Sets the window size, quality and speed of the game."""

    class ConfigurationType(IntEnum):
        """Says which engine setting a message sets."""

        SCREEN_RESOLUTION = 0
        QUALITY_LEVEL = 1
        TIME_SCALE = 2
        TARGET_FRAME_RATE = 3
        CAPTURE_FRAME_RATE = 4

    def __init__(self) -> None:
        super().__init__(uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7"))

    def set_configuration_parameters(
        self,
        width: int | None = None,
        height: int | None = None,
        quality_level: int | None = None,
        time_scale: float | None = None,
        target_frame_rate: int | None = None,
        capture_frame_rate: int | None = None,
    ) -> None:
        if (width is None) != (height is None):
            raise UnitySideChannelException("Give both width and height, or neither.")
        values = (width, quality_level, time_scale, target_frame_rate, capture_frame_rate)
        for kind, value in zip(self.ConfigurationType, values, strict=True):
            if value is None:
                continue
            message = OutgoingMessage()
            message.write_int32(kind)
            if kind == self.ConfigurationType.TIME_SCALE:
                message.write_float32(value)
            else:
                message.write_int32(int(value))
            if kind == self.ConfigurationType.SCREEN_RESOLUTION and height is not None:
                message.write_int32(height)
            self.queue_message_to_send(message)

    def set_configuration(self, config: EngineConfig) -> None:
        self.set_configuration_parameters(*config)


class EnvironmentParametersChannel(SendOnlyChannel):
    """Sets what `Academy.Instance.EnvironmentParameters` returns. Samplers are drawn in the game."""

    class EnvironmentDataTypes(IntEnum):
        """Says whether an environment parameter is a constant or a sampler."""

        FLOAT = 0
        SAMPLER = 1

    class SamplerTypes(IntEnum):
        """Says which distribution a sampler draws from."""

        UNIFORM = 0
        GAUSSIAN = 1
        MULTIRANGEUNIFORM = 2

    def __init__(self) -> None:
        super().__init__(uuid.UUID("534c891e-810f-11ea-a9d0-822485860400"))

    def set_float_parameter(self, key: str, value: float) -> None:
        self._send(key, [self.EnvironmentDataTypes.FLOAT], [value])

    def set_uniform_sampler_parameters(self, key: str, min_value: float, max_value: float, seed: int) -> None:
        codes = [self.EnvironmentDataTypes.SAMPLER, seed, self.SamplerTypes.UNIFORM]
        self._send(key, codes, [min_value, max_value])

    def set_gaussian_sampler_parameters(self, key: str, mean: float, st_dev: float, seed: int) -> None:
        self._send(key, [self.EnvironmentDataTypes.SAMPLER, seed, self.SamplerTypes.GAUSSIAN], [mean, st_dev])

    def set_multirangeuniform_sampler_parameters(
        self, key: str, intervals: Sequence[Sequence[float]], seed: int
    ) -> None:
        bounds = [bound for interval in intervals for bound in interval]
        codes = [self.EnvironmentDataTypes.SAMPLER, seed, self.SamplerTypes.MULTIRANGEUNIFORM, len(bounds)]
        self._send(key, codes, bounds)

    def _send(self, key: str, codes: Sequence[int], values: Sequence[float]) -> None:
        message = OutgoingMessage()
        message.write_string(key)
        for code in codes:
            message.write_int32(code)
        for value in values:
            message.write_float32(value)
        self.queue_message_to_send(message)


class StatsAggregationMethod(Enum):
    """Says how the values of a statistic are combined in a summary."""

    AVERAGE = 0
    MOST_RECENT = 1
    SUM = 2
    HISTOGRAM = 3


EnvironmentStats = dict[str, list[tuple[float, StatsAggregationMethod]]]


class StatsSideChannel(SideChannel):
    """Collects what the game gives to `Academy.Instance.StatsRecorder`."""

    def __init__(self) -> None:
        super().__init__(uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520"))
        self.stats: EnvironmentStats = defaultdict(list)

    def on_message_received(self, msg: IncomingMessage) -> None:
        key = msg.read_string()
        value = msg.read_float32()
        code = msg.read_int32()
        try:
            method = StatsAggregationMethod(code)
        except ValueError:
            raise UnityEnvironmentException(f"Statistic {key!r} has the unknown aggregation {code}.") from None
        self.stats[key].append((value, method))

    def get_and_reset_stats(self) -> EnvironmentStats:
        stats, self.stats = self.stats, defaultdict(list)
        return stats


class FloatPropertiesChannel(SideChannel):
    """Holds named floats that both the game and Python can set."""

    def __init__(self, channel_id: uuid.UUID | None = None) -> None:
        super().__init__(channel_id or uuid.UUID("60ccf7d0-4f7e-11ea-b238-784f4387d1f7"))
        self._properties: dict[str, float] = {}

    def on_message_received(self, msg: IncomingMessage) -> None:
        key = msg.read_string()
        self._properties[key] = msg.read_float32()

    def set_property(self, key: str, value: float) -> None:
        message = OutgoingMessage()
        message.write_string(key)
        message.write_float32(value)
        self.queue_message_to_send(message)
        self._properties[key] = value

    def get_property(self, key: str) -> float | None:
        return self._properties.get(key)

    def list_properties(self) -> list[str]:
        return list(self._properties)

    def get_property_dict_copy(self) -> dict[str, float]:
        return dict(self._properties)


class RawBytesChannel(SideChannel):
    """Carries bytes in both directions, with no format."""

    def __init__(self, channel_id: uuid.UUID) -> None:
        super().__init__(channel_id)
        self._received: list[bytearray] = []

    def on_message_received(self, msg: IncomingMessage) -> None:
        self._received.append(msg.get_raw_bytes())

    def send_raw_data(self, data: bytes | bytearray) -> None:
        message = OutgoingMessage()
        message.set_raw_bytes(data)
        self.queue_message_to_send(message)

    def get_and_clear_received_messages(self) -> list[bytearray]:
        received, self._received = self._received, []
        return received
