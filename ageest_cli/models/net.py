"""The age net: a trunk that turns pixels into features, and a top that turns those into an age."""

import torch
from torch import Tensor, nn

from ageest_cli.models.backbones import find_backbone
from ageest_cli.models.heads import build_head
from ageest_cli.schema import MAX_AGE, Architecture


class Top(nn.Module):
    """Dense layers and the head."""

    def __init__(self, architecture: Architecture, width: int) -> None:
        super().__init__()
        backbone = find_backbone(architecture.backbone)
        self.entry = nn.Sequential(
            nn.BatchNorm1d(width, affine=False) if backbone.standardised else nn.Identity(),
            nn.Dropout(architecture.feature_dropout),
        )
        self.dense = nn.Sequential()
        for units in architecture.dense:
            self.dense.append(nn.Linear(width, units))
            self.dense.append(nn.BatchNorm1d(units) if backbone.batch_norm else nn.Identity())
            self.dense.extend([nn.ReLU(), nn.Dropout(architecture.dropout)])
            width = units
        self.head = build_head(architecture.head, width)
        self.reads_median = architecture.estimate == "median"

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.dense(self.entry(features)))

    def estimate(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Each face's age, and its probability for each year."""
        probabilities = self.head.distribution(outputs)
        age = _median(probabilities) if self.reads_median else self.head.age(outputs)
        return age.clamp(0, MAX_AGE), probabilities

    def start_at(self, mean_age: float) -> None:
        self.head.start_at(mean_age)


def _median(probabilities: Tensor) -> Tensor:
    """With year k spread evenly over k ± 0.5: add up how much of each year lies below the half."""
    before = probabilities.cumsum(1) - probabilities
    return ((0.5 - before) / probabilities.clamp(min=1e-9)).clamp(0, 1).sum(1) - 0.5


class AgeNet(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, architecture: Architecture, *, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.trunk = find_backbone(architecture.backbone).build(architecture.input_size, pretrained)
        self.top = Top(architecture, self.trunk.width)
        outputs = self.top.head.output.out_features
        self.auxiliaries = nn.ModuleList(
            nn.Linear(width, outputs) for width in self.trunk.auxiliary_widths
        )
        self.register_buffer("mean", 255 * torch.tensor(self.trunk.mean).view(1, 3, 1, 1))
        self.register_buffer("scale", 1 / (255 * torch.tensor(self.trunk.std).view(1, 3, 1, 1)))

    def normalise(self, pixels: Tensor) -> Tensor:
        """Float pixels [N, 3, S, S] from 0 to 255, as the trunk expects them."""
        if self.architecture.normalisation == "backbone":
            return (pixels - self.mean) * self.scale
        centred = pixels - pixels.mean((1, 2, 3), keepdim=True)
        return centred / centred.square().mean((1, 2, 3), keepdim=True).sqrt().clamp(min=1)

    def features(self, pixels: Tensor) -> Tensor:
        return self.trunk(self.normalise(pixels))

    def forward(self, faces: Tensor) -> tuple[Tensor, Tensor]:
        """The exported graph: bytes [N, S, S, 3] to ages and probabilities."""
        return self.top.estimate(self.top(self.features(faces.permute(0, 3, 1, 2).float())))

    def start_at(self, mean_age: float) -> None:
        """Prepare a new head, and the auxiliary classifiers like it."""
        self.top.start_at(mean_age)
        for auxiliary in self.auxiliaries:
            auxiliary.get_parameter("bias").data.copy_(self.top.head.output.bias)
