"""What every head provides."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ageest_cli.schema import MAX_AGE

YEARS = MAX_AGE + 1


@dataclass(frozen=True)
class LossSettings:
    """The recipe's keys that shape a loss."""

    mu: tuple[float, ...] = (0.1, 200.0, 10.0, 10.0)
    label_widening: float = 0.0
    focal: bool = False


class Head(nn.Module):
    """The output layer, its loss, and what its outputs mean.

    A label is an inclusive range `low`..`high`; an exact age has both ends equal.
    """

    years: Tensor

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.output = nn.Linear(width, outputs)
        self.register_buffer("years", torch.arange(YEARS, dtype=torch.float32), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(features).float()

    def loss(self, outputs: Tensor, low: Tensor, high: Tensor, settings: LossSettings) -> Tensor:
        """The loss of each face."""
        raise NotImplementedError

    def distribution(self, outputs: Tensor) -> Tensor:
        """The probability of each year from 0 to 100."""
        raise NotImplementedError

    def age(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError

    def start_at(self, mean_age: float) -> None:
        """Called once on a new head, before it is trained."""

    def tracked_values(self) -> dict[str, float]:
        """Values to keep in the history of training."""
        return {}


def distance_to_label(age: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return (low - age).relu() + (age - high).relu()


def focus(cross_entropy: Tensor, target_entropy: Tensor | float, settings: LossSettings) -> Tensor:
    """Focal loss with gamma 2: faces that are already fitted count for less."""
    if not settings.focal:
        return cross_entropy
    return cross_entropy * (1 - (target_entropy - cross_entropy).exp()).square()
