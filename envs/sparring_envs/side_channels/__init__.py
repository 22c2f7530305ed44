"""Data that travels beside the steps: engine settings, parameters, statistics and your own messages."""

from sparring_envs.side_channels.channel import SideChannel, SideChannelManager
from sparring_envs.side_channels.messages import IncomingMessage, OutgoingMessage
from sparring_envs.side_channels.standard import (
    EngineConfig,
    EngineConfigurationChannel,
    EnvironmentParametersChannel,
    FloatPropertiesChannel,
    RawBytesChannel,
    StatsAggregationMethod,
    StatsSideChannel,
)

__all__ = [
    "EngineConfig",
    "EngineConfigurationChannel",
    "EnvironmentParametersChannel",
    "FloatPropertiesChannel",
    "IncomingMessage",
    "OutgoingMessage",
    "RawBytesChannel",
    "SideChannel",
    "SideChannelManager",
    "StatsAggregationMethod",
    "StatsSideChannel",
]
