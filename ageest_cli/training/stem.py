"""Freezing a trunk's first layers, whose edges and textures need no relearning."""

import torch
from torch import Tensor, nn

from ageest_cli.errors import UsageError
from ageest_cli.models.net import AgeNet

_SHRINKAGE = 12  # between the strides of 8 and 16, however a net rounds its maps' sizes


@torch.no_grad()
def freeze_stem(net: AgeNet) -> None:
    """Stop training the layers whose maps are an eighth of the picture's side or more.

    Their gradients are the dearest, and a short run does better without them.
    """
    side = net.architecture.input_size

    def freeze(layer: nn.Module, _: object, maps: object) -> None:
        if isinstance(maps, Tensor) and maps.ndim == 4 and maps.shape[2] * _SHRINKAGE > side:
            layer.requires_grad_(False)

    with nn.modules.module.register_module_forward_hook(freeze):
        net.eval().trunk(net.mean.new_zeros(1, 3, side, side))
    if all(parameter.requires_grad for parameter in net.trunk.parameters()):
        raise UsageError(
            f"A {net.architecture.backbone} has no early layers to freeze; choose another --freeze."
        )
