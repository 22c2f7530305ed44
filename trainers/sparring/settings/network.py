"""The settings of a network: its encoders, layers and memory."""

from collections.abc import Iterator
from typing import Literal

import attrs
from attrs import Factory

from sparring.settings.fields import Section, setting

Activation = Literal["swish", "relu", "leaky_relu", "elu", "tanh", "gelu"]
VisualEncoder = Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected", "keypoints", "polar"]


@attrs.frozen(kw_only=True)
class MemorySettings(Section):
    """The settings of a network's LSTM."""

    lenient = True

    sequence_length: int = setting(64, "Consecutive steps that the memory learns from at once.", least=1)
    memory_size: int = setting(128, "The numbers that the memory holds. It must be even.", least=2)

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.memory_size % 2:
            yield ("memory_size", f"{self.memory_size} is odd, but it has two halves. Use {self.memory_size + 1}.")


@attrs.frozen(kw_only=True)
class NetworkSettings(Section):
    """The architecture of a network: its encoders, hidden layers and memory."""

    lenient = True

    normalize: bool = setting(False, "Standardise vector observations by their running mean and deviation.")
    normalize_all: bool = setting(
        False, "With `normalize`: standardise images too, and cope with observations of any scale."
    )
    normalize_sparse: bool | None = setting(
        None, "With `normalize`: do not magnify values that are rarely set, such as a ray's tags. Default: on for DAC."
    )
    hidden_units: int | tuple[int, ...] = setting(128, "The layers' width, or a list of widths.", least=1)
    num_layers: int = setting(2, "Hidden layers. Unused when `hidden_units` is a list.", least=0, most=1000)
    vis_encode_type: VisualEncoder = setting("simple", "The kind of network that reads cameras and grids.")
    entity_encode_type: Literal["attention", "pooling"] = setting("attention", "The network that reads Buffer Sensors.")
    memory: MemorySettings | None = setting(
        None, "Adds a learned memory (an LSTM). Under `auto`, `memory: auto` adds one only if `traces` cannot serve."
    )
    traces: bool | None = setting(
        None,
        "A simple memory, for DAC without `memory`: the agent also sees each vector's recent highs and lows, and a "
        "short vector's last change. Default: on where the observations suit it.",
    )
    rising_traces: bool | None = setting(
        None, "The traces remember only rises above 0, as in runs of Sparring 0.4. Such a run sets it. Leave it out."
    )
    goal_conditioning_type: Literal["hyper", "scale", "none"] = setting(
        "hyper", "How goal signals steer the network. `scale` multiplies the features that it finds in images."
    )
    deterministic: bool = setting(False, "Always take the most likely action, in training too.")
    activation: Activation = setting("swish", "The hidden layers' activation.")
    layer_norm: bool = setting(False, "Standardise each hidden layer's output, which steadies learning.")
    encoders: dict[str, str] = setting(Factory(dict), "Your own encoders, each as `SENSOR: module:Class`.")
    scrambled_images: tuple[int, ...] = setting(
        (),
        "The numbers of the sensors that ML-Agents trained on with scrambled pixels. An imported run sets it.",
        least=0,
    )
    dimmed_images: tuple[int, ...] = setting(
        (),
        "The numbers of the grids that were trained on at a third of their value. An imported or older run sets it.",
        least=0,
    )

    @property
    def widths(self) -> tuple[int, ...]:
        """Returns the width of each hidden layer. There is always at least one."""
        if isinstance(self.hidden_units, tuple):
            return self.hidden_units
        return (self.hidden_units,) * max(self.num_layers, 1)

    @property
    def sequence_length(self) -> int:
        return self.memory.sequence_length if self.memory else 1
