"""Rounding convolutions' weights to a few levels, with the least change to what they compute.

Each weight's rounding error is offset in the weights not yet rounded, by how their inputs vary
together, as in GPTQ. The bias takes up the mean of what is left.
"""

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import numpy_helper
from threadpoolctl import threadpool_limits

from ageest_cli.models.equalise import store, tensor_values

Floats = NDArray[np.floating]

_PATCHES_A_BATCH = 1024
_DAMPING = 0.01  # of the mean variance; keeps inputs that few faces excite from being trusted


@threadpool_limits.wrap(1)  # on these small matrices, more threads only wait for each other
def round_weights(model: onnx.ModelProto, batches: list[NDArray[np.uint8]], levels: int) -> None:
    """Make each filter's weights whole multiples of its largest one over `levels`."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    layers = [
        _Layer(node, *(constants[name] for name in node.input[1:]))
        for node in model.graph.node
        if node.op_type == "Conv" and sum(name in constants for name in node.input) == 2
    ]
    for values in tensor_values(model, list({layer.input for layer in layers}), batches):
        for layer in layers:
            layer.observe(values[layer.input])
    for layer in layers:
        layer.round(levels)


class _Layer:
    """Arrays have a first axis for the convolution's groups of channels."""

    def __init__(self, node: onnx.NodeProto, kernel: onnx.TensorProto, bias: onnx.TensorProto):
        self.input, self._kernel, self._bias = node.input[0], kernel, bias
        self._given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        self._count, self._sum, self._products = 0, np.zeros(1), np.zeros(1)

    def observe(self, values: Floats) -> None:
        """Take in a sample of the patches that lie under the kernel."""
        top, left, bottom, right = self._given.get("pads", [0] * 4)
        down, across = self._given["strides"]
        padded = np.pad(values, ((0, 0), (0, 0), (top, bottom), (left, right)))
        windows = sliding_window_view(padded, self._kernel.dims[2:], (2, 3))[:, :, ::down, ::across]
        places = (len(windows), *windows.shape[2:4])
        chosen = np.random.default_rng(self._count).permutation(np.prod(places))[:_PATCHES_A_BATCH]
        face, row, column = np.unravel_index(chosen, places)
        patches = windows[face, :, row, column].reshape(len(chosen), self._given["group"], -1)
        patches = np.ascontiguousarray(patches.transpose(1, 2, 0), np.float64)
        self._count += len(chosen)
        self._sum = self._sum + patches.sum(2, keepdims=True)
        self._products = self._products + patches @ patches.mT

    def round(self, levels: int) -> None:
        mean = self._sum / self._count
        covariance = self._products / self._count - mean @ mean.mT
        weights = numpy_helper.to_array(self._kernel).reshape(len(mean), -1, mean.shape[1])
        step = abs(weights).max(2, keepdims=True).clip(1e-30) / levels
        rounded = _whole_numbers(weights / step, covariance, levels) * step
        store(self._kernel, rounded.reshape(self._kernel.dims))
        store(self._bias, numpy_helper.to_array(self._bias) + ((weights - rounded) @ mean).ravel())


def _whole_numbers(weights: Floats, covariance: Floats, levels: int) -> Floats:
    inputs = weights.shape[2]
    damping = _DAMPING * covariance.trace(axis1=1, axis2=2) / inputs + 1e-9
    factor = np.linalg.cholesky(np.linalg.inv(covariance + damping[:, None, None] * np.eye(inputs)))
    whole, errors = weights.round(), np.zeros(weights.shape)
    is_largest = abs(whole) == levels  # these stay, since they tell the quantiser the step
    for index in range(inputs):
        wanted = (
            weights[..., index] - (errors[..., :index] @ factor[:, index, :index, None])[..., 0]
        )
        nearest = wanted.round().clip(-levels, levels)
        whole[..., index] = np.where(is_largest[..., index], whole[..., index], nearest)
        errors[..., index] = (wanted - whole[..., index]) / factor[:, index, index, None]
    return whole
