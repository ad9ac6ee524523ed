"""What a net costs, in parameters and in multiply-adds for one face."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from ageest_cli.models.net import AgeNet


def net_cost(net: AgeNet) -> dict[str, int]:
    """Multiply-adds are those of convolutions and matrix products, as papers count them."""
    size = net.architecture.input_size
    # The counter doesn't see into the CPU's fused attention.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        net.eval()(torch.zeros(1, size, size, 3, dtype=torch.uint8))
    return {
        "parameters": sum(parameter.numel() for parameter in net.parameters()),
        "multiply_adds": counter.get_total_flops() // 2,
    }
