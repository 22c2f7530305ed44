"""The encoders that `vis_encode_type` names."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparring.networks.layers import kaiming_linear
from sparring.settings.network import VisualEncoder

SMALLEST_SIDE: dict[VisualEncoder, int] = {
    "nature_cnn": 36,
    "simple": 20,
    "resnet": 15,
    "match3": 5,
    "fully_connected": 1,
    "keypoints": 1,
    "polar": 1,
}

_KEYPOINTS, _PIXEL_FEATURES = 8, 32

# Channels, kernel and stride.
_CONVOLUTIONS = {
    "simple": [(16, 8, 4), (32, 4, 2)],
    "nature_cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    "match3": [(35, 3, 1), (144, 3, 1)],
    "fully_connected": [],
}


class ResidualBlock(nn.Module):
    """Adds the output of two convolutions to their input, for the `resnet` encoder."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(functional.silu(self.first(functional.silu(x))))


class ImageEncoder(nn.Sequential):
    """Applies an encoder's layers. While it learns, channels lie last in memory, where convolutions are faster.

    Not on MPS, whose backward pass fails on mixed layouts.
    """

    def forward(self, images: Tensor) -> Tensor:
        convolves = self.training and isinstance(self[0], nn.Conv2d) and images.device.type != "mps"
        if convolves:
            # `contiguous(memory_format=...)` gives the same, in several times as long.
            images = torch.stack(images.unbind(1), 3).permute(0, 3, 1, 2)
        return super().forward(images)


class Keypoints(nn.Module):
    """Finds where a few learned colours are in a shrunk image, beside one layer over all its pixels.

    A place is two numbers wherever it is, so what is learned of one holds for the others (Levine et al., 2016).
    """

    size = 2 * _KEYPOINTS + _PIXEL_FEATURES
    places: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.colours = nn.Conv2d(shape[0], _KEYPOINTS, 1, bias=False)
        nn.init.normal_(self.colours.weight, std=2 / math.sqrt(shape[0]))
        self.pixels = kaiming_linear(math.prod(shape), _PIXEL_FEATURES, 0.1)
        places = torch.cartesian_prod(*(torch.linspace(-2, 2, side) for side in shape[1:]))
        self.register_buffer("places", places.T.contiguous())

    def forward(self, images: Tensor) -> Tensor:
        if self.training:  # The same, in operators whose gradients can be captured.
            weight = self.colours.weight.flatten(1).expand(len(images), -1, -1)
            likeness = weight.bmm(images.flatten(2))
        else:
            likeness = self.colours(images)
        # One row for each keypoint, since the engines differ on a softmax of more axes.
        chances = likeness.reshape(-1, self.places.shape[1]).softmax(1)
        keypoints = functional.linear(chances, self.places).reshape(-1, 2 * _KEYPOINTS)
        return torch.cat((keypoints, self.pixels(images.flatten(1)).relu()), 1)


def image_encoder(kind: VisualEncoder, shape: tuple[int, ...], width: int) -> nn.Module:
    """Builds the visual encoder `kind`, from images (rows, channels, height, width) to (rows, `width`)."""
    layers = ImageEncoder()
    channels = shape[0]
    if kind == "resnet":
        for after in (16, 32, 32):
            layers.extend([nn.Conv2d(channels, after, 3, padding=1), nn.MaxPool2d(3, 2)])
            layers.extend([ResidualBlock(after), ResidualBlock(after)])
            channels = after
        layers.append(nn.SiLU())
    else:
        for after, kernel, stride in _CONVOLUTIONS[kind]:
            layers.extend([nn.Conv2d(channels, after, kernel, stride), nn.LeakyReLU()])
            channels = after
    with torch.no_grad():
        flat = nn.Sequential(*layers)(torch.zeros(1, *shape)).numel()
    last = nn.ReLU() if kind == "resnet" else nn.LeakyReLU()
    return layers.extend([nn.Flatten(), kaiming_linear(flat, width, 1.41), last])
