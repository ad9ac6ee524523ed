"""Soft-label cross-entropy and absolute error, mixed by two learned weights (Eq. 9)."""

import torch
from torch import Tensor, nn

from ageest_cli.models.heads.head import LossSettings, distance_to_label
from ageest_cli.models.heads.soft import SoftHead


class HybridHead(SoftHead):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        # Scalars, which the optimiser leaves out of weight decay.
        self.alpha = nn.Parameter(torch.tensor(0.5**0.5))
        self.beta = nn.Parameter(torch.tensor(0.5**0.5))

    def loss(self, outputs: Tensor, low: Tensor, high: Tensor, settings: LossSettings) -> Tensor:
        cross_entropy = super().loss(outputs, low, high, settings)
        return self.mix(cross_entropy, distance_to_label(self.age(outputs), low, high), settings.mu)

    def mix(self, cross_entropy: Tensor, error: Tensor, mu: tuple[float, ...]) -> Tensor:
        alpha2, beta2 = self.alpha.square(), self.beta.square()
        excess = alpha2 + beta2 - 1
        constraint = mu[0] * excess + mu[1] * excess.square()
        away_from_zero = mu[2] * (1 - alpha2).square() + mu[3] * (1 - beta2).square()
        return alpha2 * cross_entropy + beta2 * error + (constraint + away_from_zero)

    def tracked_values(self) -> dict[str, float]:
        return {"alpha2": self.alpha.item() ** 2, "beta2": self.beta.item() ** 2}
