"""facenet-pytorch's three MTCNN nets as ONNX graphs.

Each takes `pixels`, uint8 [N, height, width, 3], and gives `found`, whose channels are the logit of
a face, four box offsets and, from O-Net, ten landmark coordinates. P-Net also gives `nearby`, the
highest logit among each cell and its neighbours.

The graphs compute what the originals do, but with nodes that onnxruntime can keep in its blocked
layout from end to end, which about halves their time: no PRelu, and channels in multiples of 16.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Weights = NDArray[np.float32]

_BLOCK = 16
# The max-pooling window after each convolution; 0 is none.
_POOLS = {"pnet": (2, 0, 0), "rnet": (3, 3, 0), "onet": (3, 3, 2, 0)}
_INPUT_SIDES: dict[str, list[str | int]] = {
    "pnet": ["height", "width"],
    "rnet": [24, 24],
    "onet": [48, 48],
}


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(
        self, operator: str, *inputs: str | NDArray[Any], to_name: str = "", **attributes: Any
    ) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = to_name or f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def scale(self, value: str, factors: Weights) -> str:
        return self.add("Conv", value, factors[:, None, None, None], group=len(factors))

    def pool(self, value: str, side: int) -> str:
        return self.add("MaxPool", value, kernel_shape=[side, side], strides=[2, 2], ceil_mode=1)

    def _constant(self, array: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def net_to_onnx(name: str, weights: Path) -> bytes:
    state = {key: value.numpy() for key, value in torch.load(weights, weights_only=True).items()}
    graph, outputs = _Graph(), ["found"]
    value = graph.add(
        "Cast", graph.add("Transpose", "pixels", perm=[0, 3, 1, 2]), to=TensorProto.FLOAT
    )
    for layer, pool in enumerate(_POOLS[name], 1):
        kernel, bias = state[f"conv{layer}.weight"], state[f"conv{layer}.bias"]
        if layer == 1:  # the nets expect (pixel - 127.5) / 128
            kernel = kernel / 128
            bias = bias - 127.5 * kernel.sum((1, 2, 3))
        else:
            kernel = _padded(kernel, axis=1)
        build = _pool_first_layer if (name, layer) == ("pnet", 1) else _layer
        value = build(graph, value, kernel, bias, state[f"prelu{layer}.weight"], pool)
    layer += 1
    if name == "pnet":
        graph.add("Conv", value, *_head(state, f"conv{layer}_"), to_name="found")
        logits = graph.add("Gather", "found", np.array([0]), axis=1)
        outputs += [
            graph.add("MaxPool", logits, kernel_shape=[3, 3], pads=[1] * 4, to_name="nearby")
        ]
    else:
        dense = state[f"dense{layer}.weight"]  # its inputs run over width, height, channel
        dense = dense.reshape(len(dense), 3, 3, -1).transpose(0, 3, 2, 1).reshape(len(dense), -1)
        value = graph.add("Flatten", value)
        value = graph.add("Gemm", value, dense, state[f"dense{layer}.bias"], transB=1)
        value = graph.add("PRelu", value, state[f"prelu{layer}.weight"])
        graph.add("Gemm", value, *_head(state, f"dense{layer + 1}_"), transB=1, to_name="found")
    described = helper.make_graph(
        graph.nodes,
        name,
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["N", *_INPUT_SIDES[name], 3])],
        [
            helper.make_tensor_value_info(
                each, TensorProto.FLOAT, [None] * (4 if name == "pnet" else 2)
            )
            for each in outputs
        ],
        graph.constants,
    )
    model = helper.make_model(described, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


def _layer(
    graph: _Graph, value: str, kernel: Weights, bias: Weights, slopes: Weights, pool: int
) -> str:
    """Convolution, PRelu and pooling, with prelu(y) = y + (1 - slope) relu(-y)."""
    slopes = _padded(slopes)
    value = graph.add("Conv", value, _padded(kernel), _padded(bias))
    below_zero = graph.add("Relu", graph.scale(value, -np.ones_like(slopes)))
    value = graph.add("Add", graph.scale(below_zero, 1 - slopes), value)
    return graph.pool(value, pool) if pool else value


def _pool_first_layer(
    graph: _Graph, value: str, kernel: Weights, bias: Weights, slopes: Weights, pool: int
) -> str:
    """`_layer` with the PRelu on a quarter of the pixels, for a layer with channels to spare.

    A rising PRelu commutes with pooling. One with a negative slope is max(y, slope y), so a spare
    channel carries slope y, and the larger of the two is taken after pooling.
    """
    (falling,) = np.nonzero(slopes < 0)
    spare = len(slopes) + np.arange(len(falling))
    kernel = np.concatenate([kernel, kernel[falling] * slopes[falling, None, None, None]])
    bias = np.concatenate([bias, bias[falling] * slopes[falling]])
    value = graph.pool(graph.add("Conv", value, kernel, bias), pool)
    mix = -np.eye(len(bias), dtype=np.float32)
    mix[falling, spare] = 1
    excess = graph.add("Relu", graph.add("Conv", value, mix[:, :, None, None]))
    return graph.add("Add", graph.scale(excess, _padded(1 - slopes.clip(0))), value)


def _padded(weights: Weights, axis: int = 0) -> Weights:
    widths = [(0, -size % _BLOCK if i == axis else 0) for i, size in enumerate(weights.shape)]
    return np.pad(weights, widths)


def _head(state: dict[str, Weights], prefix: str) -> list[Weights]:
    """The weights and biases of all output layers as one, the two-way softmax as a single logit."""
    merged = []
    for kind in ("weight", "bias"):
        classes, *rest = (v for k, v in state.items() if k.startswith(prefix) and k.endswith(kind))
        merged.append(np.concatenate([classes[1:] - classes[:1], *rest]))
    return merged
