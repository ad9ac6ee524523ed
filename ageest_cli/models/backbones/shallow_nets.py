"""Levi and Hassner's three convolutions, and Del Coco's three such branches side by side."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ageest_cli.errors import UsageError
from ageest_cli.models.backbones.trunk import Backbone, Trunk, he_initialised

_DROPOUT = 0.5
_BRANCH_WIDTH = 512
_SMALLEST_INPUT = 40  # below this, a last pooling has no map left
# Each branch's kernels, and its first stride. The paper gives no strides: these give its size.
_BRANCHES = (((4, 3, 2), 2), ((7, 5, 3), 4), ((10, 6, 4), 6))


def _convolutions(
    kernels: tuple[int, int, int], stride: int, input_size: int
) -> tuple[nn.Sequential, int]:
    """The layers, and the width of their flattened map."""
    if input_size < _SMALLEST_INPUT:
        raise UsageError(
            f"This backbone needs an input_size of {_SMALLEST_INPUT} or more; raise it."
        )
    first, second, third = kernels
    layers = nn.Sequential()
    for convolution, normalised in (
        (nn.Conv2d(3, 96, first, stride), True),
        (nn.Conv2d(96, 256, second, padding=second // 2), True),
        (nn.Conv2d(256, 384, third, padding=third // 2), False),
    ):
        layers.extend([convolution, nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, ceil_mode=True)])
        if normalised:
            layers.append(nn.LocalResponseNorm(5, alpha=1e-4, beta=0.75))
    layers.append(nn.Flatten())
    with torch.no_grad():
        return layers, layers(torch.zeros(1, 3, input_size, input_size)).shape[1]


class LeviHassner(Trunk):
    def __init__(self, input_size: int) -> None:
        super().__init__()
        layers, self.width = _convolutions((7, 5, 3), 4, input_size)
        self.layers = he_initialised(layers)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layers(pixels)


class MultiBranch(Trunk):
    width = len(_BRANCHES) * _BRANCH_WIDTH

    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList()
        for kernels, stride in _BRANCHES:
            layers, width = _convolutions(kernels, stride, input_size)
            layers.extend([nn.Linear(width, _BRANCH_WIDTH), nn.ReLU(), nn.Dropout(_DROPOUT)])
            self.branches.append(he_initialised(layers))

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat([branch(pixels) for branch in self.branches], 1)


def shallow_backbone(trunk: Callable[[int], Trunk], dense: tuple[int, ...]) -> Backbone:
    return Backbone(
        lambda input_size, _: trunk(input_size),
        input_size=227,
        dense=dense,
        dropout=_DROPOUT,
        batch_norm=False,
        pretrained_on=None,
    )
