"""A class for each year, trained on soft labels (Eq. 3), read as the expectation (Eq. 4)."""

import torch
from torch import Tensor

from ageest_cli.models.heads.head import YEARS, Head, LossSettings, distance_to_label, focus


class SoftHead(Head):
    def __init__(self, width: int) -> None:
        super().__init__(width, YEARS)

    def log_closeness(self, low: Tensor, high: Tensor, widening: float = 0.0) -> Tensor:
        """Minus the squared distance from each year to each label. Its softmax is Eq. 3."""
        low, high = low[:, None], high[:, None]
        width = 1 + widening * self.years.clamp(low, high)
        return -(distance_to_label(self.years, low, high) / width).square()

    def loss(self, outputs: Tensor, low: Tensor, high: Tensor, settings: LossSettings) -> Tensor:
        log_predicted = outputs.log_softmax(1)
        closeness = self.log_closeness(low, high, settings.label_widening)
        target = closeness.softmax(1)
        cross_entropy = -(target * log_predicted).sum(1)
        # A range says nothing of where in it the age lies, so only its total probability counts.
        range_loss = -(log_predicted + closeness).logsumexp(1)
        exact = low == high
        entropy = torch.special.entr(target).sum(1) * exact if settings.focal else 0.0
        return focus(torch.where(exact, cross_entropy, range_loss), entropy, settings)

    def distribution(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def age(self, outputs: Tensor) -> Tensor:
        return (self.distribution(outputs) * self.years).sum(1)
