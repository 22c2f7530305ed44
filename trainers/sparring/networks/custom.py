"""Users' own encoders, named in the YAML as `module:Class`."""

from collections.abc import Mapping

import torch
from torch import nn

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.extensions import import_class
from sparring_envs import BehaviorSpec


def encoders_by_index(spec: BehaviorSpec, encoders: Mapping[str, str]) -> dict[int, str]:
    """Maps each sensor that has a custom encoder, by its index, to that encoder's class path.

    A sensor is named by its name or its position. Old packages send no names.
    """
    names = [sensor.name for sensor in spec.observation_specs]
    found: dict[int, str] = {}
    for key, path in encoders.items():
        matches = [index for index, name in enumerate(names) if key in (name, str(index))]
        if not matches:
            raise SparringError(
                f"network_settings.encoders names the sensor {key!r}, but the game has {dict(enumerate(names))}."
                f"{did_you_mean(key, names)} Use a sensor's name or its number."
            )
        found |= dict.fromkeys(matches, path)
    return found


def custom_encoder(path: str, sensor: str, shape: tuple[int, ...], width: int) -> tuple[nn.Module, int]:
    """Builds the encoder and tries it. Returns it with the width that it really gives."""
    kind = import_class(path, nn.Module, "network_settings.encoders")
    start = f"The encoder {path!r} of {sensor}"
    try:
        encoder = kind(shape, width)
        with torch.no_grad():
            output = encoder.eval()(torch.zeros(2, *shape))
    except Exception as error:
        raise SparringError(
            f"{start} failed: {type(error).__name__}: {error}. It is built as Class({shape}, {width}), and "
            f"called with a tensor of shape (batch, {', '.join(map(str, shape))})."
        ) from error
    if not isinstance(output, torch.Tensor) or output.dim() != 2 or len(output) != 2:
        found = tuple(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__
        raise SparringError(f"{start} gave {found} for a batch of 2. It must give (batch, features).")
    for tensor in (*encoder.parameters(), *encoder.buffers()):  # ONNX Runtime and the fused Adam ignore strides.
        tensor.data = tensor.data.contiguous()
    # It stays in eval mode: dropout or batch statistics would make learning see another policy than the one that acted.
    return encoder, output.shape[1]


def layers_idle_in_eval_mode(network: nn.Module) -> list[str]:
    """Returns the kinds of dropout and batch norm in a network. Encoders stay in eval mode, where they do nothing."""
    kinds = {type(layer).__name__ for layer in network.modules() if type(layer).__module__.startswith("torch.")}
    return sorted(kind for kind in kinds if "Dropout" in kind or "BatchNorm" in kind)
