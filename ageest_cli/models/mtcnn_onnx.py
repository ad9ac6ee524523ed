"""facenet-pytorch's three MTCNN nets as ONNX graphs.

Each takes `pixels`, uint8 [N, height, width, 3], and gives `found`, whose channels are the logit of
a face, four box offsets and, from O-Net, ten landmark coordinates.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Weights = NDArray[np.float32]

# The max-pooling window after each convolution; 0 is none.
_POOLS = {"pnet": (2, 0, 0), "rnet": (3, 3, 0), "onet": (3, 3, 2, 0)}
_WINDOWS = {"pnet": ("height", "width"), "rnet": (24, 24), "onet": (48, 48)}


class _Chain:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, array: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def net_to_onnx(name: str, weights: Path) -> bytes:
    state = {key: value.numpy() for key, value in torch.load(weights, weights_only=True).items()}
    chain = _Chain()
    value = chain.add("Transpose", "pixels", perm=[0, 3, 1, 2])
    value = chain.add("Cast", value, to=TensorProto.FLOAT)
    for layer, pool in enumerate(_POOLS[name], 1):
        kernel, bias = state[f"conv{layer}.weight"], state[f"conv{layer}.bias"]
        if layer == 1:  # the nets expect (pixel - 127.5) / 128
            kernel = kernel / 128
            bias = bias - 127.5 * kernel.sum((1, 2, 3))
        value = chain.add("Conv", value, kernel, bias)
        value = chain.add("PRelu", value, state[f"prelu{layer}.weight"][:, None, None])
        if pool:
            value = chain.add(
                "MaxPool", value, kernel_shape=[pool] * 2, strides=[2, 2], ceil_mode=1
            )
    layer += 1
    if name == "pnet":
        chain.add("Conv", value, *_head(state, f"conv{layer}_"))
    else:
        dense = state[f"dense{layer}.weight"]  # its inputs run over width, height, channel
        dense = dense.reshape(len(dense), 3, 3, -1).transpose(0, 3, 2, 1).reshape(len(dense), -1)
        value = chain.add("Flatten", value)
        value = chain.add("Gemm", value, dense, state[f"dense{layer}.bias"], transB=1)
        value = chain.add("PRelu", value, state[f"prelu{layer}.weight"])
        chain.add("Gemm", value, *_head(state, f"dense{layer + 1}_"), transB=1)
    chain.nodes[-1].output[0] = "found"
    graph = helper.make_graph(
        chain.nodes,
        name,
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["N", *_WINDOWS[name], 3])],
        [helper.make_tensor_value_info("found", TensorProto.FLOAT, None)],
        chain.constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


def _head(state: dict[str, Weights], prefix: str) -> list[Weights]:
    """The weights and biases of all output layers as one, the two-way softmax as a single logit."""
    merged = []
    for kind in ("weight", "bias"):
        classes, *rest = (v for k, v in state.items() if k.startswith(prefix) and k.endswith(kind))
        merged.append(np.concatenate([classes[1:] - classes[:1], *rest]))
    return merged
