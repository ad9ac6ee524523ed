"""A class for each of Adience's eight groups, trained on cross-entropy."""

import numpy as np
import torch
from torch import Tensor

from ageest_cli.models.heads.head import YEARS, Head, LossSettings, focus
from ageest_cli.scoring.groups import GROUP_RANGES, group_of_age

_TYPICAL_OLDEST = 75  # the last group is open, and few of its people are near 100


class GroupsHead(Head):
    group_of_year: Tensor
    years_of_group: Tensor
    middles: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width, len(GROUP_RANGES))
        group_of_year = torch.from_numpy(group_of_age(np.arange(YEARS)))
        members = torch.nn.functional.one_hot(group_of_year).T.float()
        middles = torch.tensor(GROUP_RANGES).clamp(max=_TYPICAL_OLDEST).float().mean(1)
        self.register_buffer("group_of_year", group_of_year, persistent=False)
        self.register_buffer("years_of_group", members / members.sum(1, True), persistent=False)
        self.register_buffer("middles", middles, persistent=False)

    def loss(self, outputs: Tensor, low: Tensor, high: Tensor, settings: LossSettings) -> Tensor:
        # A range that reaches into several groups is met by any of them.
        groups = torch.arange(outputs.shape[1], device=outputs.device)
        first, last = (self.group_of_year[end.round().long(), None] for end in (low, high))
        allowed = outputs.log_softmax(1).masked_fill((groups < first) | (groups > last), -torch.inf)
        return focus(-allowed.logsumexp(1), 0.0, settings)

    def distribution(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1) @ self.years_of_group

    def age(self, outputs: Tensor) -> Tensor:
        return self.middles[outputs.argmax(1)]
