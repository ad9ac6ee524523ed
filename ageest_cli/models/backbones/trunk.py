"""What every backbone provides."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn


class Trunk(nn.Module):
    """Normalised pixels [N, 3, S, S] to features [N, width]."""

    width: int
    # Widths of the further features that `features_for_training` gives to auxiliary classifiers.
    auxiliary_widths: tuple[int, ...] = ()
    # Of pixels scaled to 0..1.
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def features_for_training(self, pixels: Tensor) -> list[Tensor]:
        return [self(pixels)]


@dataclass(frozen=True)
class Backbone:
    """How to build a trunk, and the defaults that it brings."""

    build: Callable[[int, bool], Trunk]  # from the input size, and whether to load weights
    input_size: int
    dense: tuple[int, ...] = (256,)
    dropout: float = 0.25
    batch_norm: bool = True  # after each dense layer
    takes_any_size: bool = False  # once built; true of timm's nets that average their last map
    standardised: bool = False  # whether features are scaled to unit variance before the first
    # What its published weights were trained on, and their terms; None if there are no weights.
    pretrained_on: tuple[str, str] | None = ("ImageNet-1k", "non-commercial research (the images)")


def he_initialised(layers: nn.Sequential) -> nn.Sequential:
    """Without batch norm, torch's default weights let the signal fade from layer to layer."""
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.get_parameter("bias"))
    return layers
