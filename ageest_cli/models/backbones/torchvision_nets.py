"""VGG-16 and GoogLeNet, from torchvision's layers and weights."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from torch import Tensor, nn
from torchvision import models

from ageest_cli.errors import UserError
from ageest_cli.models.backbones.trunk import Trunk, he_initialised


def _with_imagenet_weights(build: Callable[..., Any]) -> Any:
    try:
        with redirect_stdout(sys.stderr):  # torch.hub announces a download on standard output
            return build(weights="IMAGENET1K_V1")
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"The weights of {build.__name__} could not be downloaded from download.pytorch.org; "
            "check the network, or pass --init random."
        ) from error


class Vgg16(Trunk):
    """The 13 convolutions, with their last map flattened."""

    def __init__(self, input_size: int, pretrained: bool) -> None:
        super().__init__()
        if pretrained:
            self.layers = _with_imagenet_weights(models.vgg16).features
        else:  # without building the 124 million parameters of its dense layers
            self.layers = he_initialised(models.vgg.make_layers(models.vgg.cfgs["D"]))
        self.width = 512 * (input_size // 32) ** 2

    def forward(self, pixels: Tensor) -> Tensor:
        return self.layers(pixels).flatten(1)


class GoogLeNet(Trunk):
    """In training it also gives the features of two auxiliary classifiers."""

    width = 1024
    auxiliary_widths = (512, 512)  # not the original's 1024, to come near the paper's size
    mean = std = (0.5, 0.5, 0.5)

    def __init__(self, input_size: int, pretrained: bool) -> None:
        super().__init__()
        if pretrained:
            net = _with_imagenet_weights(models.googlenet)
        else:
            net = models.GoogLeNet(aux_logits=False, init_weights=False)
        names, layers = zip(*net.named_children(), strict=True)
        first, second, end = (
            names.index(name) + 1 for name in ("inception4a", "inception4d", "avgpool")
        )
        self.early = nn.Sequential(*layers[:first])
        self.middle = nn.Sequential(*layers[first:second])
        self.late = nn.Sequential(*layers[second:end], nn.Flatten())
        self.early_tap, self.middle_tap = map(_tap, (512, 528), self.auxiliary_widths)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.late(self.middle(self.early(pixels)))

    def features_for_training(self, pixels: Tensor) -> list[Tensor]:
        early = self.early(pixels)
        middle = self.middle(early)
        return [self.late(middle), self.early_tap(early), self.middle_tap(middle)]


def _tap(channels: int, width: int) -> nn.Sequential:
    """An auxiliary classifier, less its output layer."""
    return nn.Sequential(
        nn.AdaptiveAvgPool2d(4),
        models.inception.BasicConv2d(channels, 128, kernel_size=1),
        nn.Flatten(),
        nn.Linear(128 * 4 * 4, width),
        nn.ReLU(),
        nn.Dropout(0.7),
    )
