"""An age model's graph with 8-bit weights and activations."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import numpy_helper
from onnxruntime import quantization

from ageest_cli.models.equalise import equalise, store, tensor_values

Batches = list[NDArray[np.uint8]]

_BATCH = 16
_OPERATORS = ["Conv", "Gemm", "Relu", "Clip", "Add", "GlobalAveragePool"]
# With the full 127, sums overflow on x86 without VNNI, and ages would depend on the CPU.
_WEIGHT_LEVELS = 64


class _Faces(quantization.CalibrationDataReader):
    def __init__(self, batches: Batches) -> None:
        self._inputs = iter([{"faces": batch} for batch in batches])

    def get_next(self) -> dict[str, NDArray[np.uint8]] | None:
        return next(self._inputs, None)


def to_int8(model: onnx.ModelProto, faces: NDArray[np.uint8]) -> onnx.ModelProto:
    """Calibrated on `faces`. The head's last layer stays in float, and `model` is used up."""
    batches = np.array_split(faces, len(faces) // _BATCH)
    last = [node for node in model.graph.node if node.op_type == "Gemm"][-1]
    (output,), bias_name = last.output, last.input[2]
    wanted = _means(model, [output], batches)[output]
    equalise(model, batches)
    _round_weights(model, batches)
    model = _quantised(model, batches, last.name)
    # What is left of the error has a mean, which would shift every age the same way.
    bias = next(tensor for tensor in model.graph.initializer if tensor.name == bias_name)
    drift = _means(model, [output], batches)[output] - wanted
    store(bias, numpy_helper.to_array(bias) - drift)
    return model


def _quantised(model: onnx.ModelProto, batches: Batches, kept: str) -> onnx.ModelProto:
    logging.disable(logging.WARNING)  # advice about steps that these graphs don't need
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantization.quantize_static(
                model,
                Path(folder) / "int8.onnx",
                _Faces(batches),
                op_types_to_quantize=_OPERATORS,
                nodes_to_exclude=[kept],
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
            )
            return onnx.load(Path(folder) / "int8.onnx")
    finally:
        logging.disable(logging.NOTSET)


def _means(
    model: onnx.ModelProto, names: list[str], batches: Batches
) -> dict[str, NDArray[np.float64]]:
    means = dict.fromkeys(names, np.zeros(1))
    for values in tensor_values(model, names, batches):
        means = {name: means[name] + values[name].mean(0) / len(batches) for name in names}
    return means


def _round_weights(model: onnx.ModelProto, batches: Batches) -> None:
    """Round the kernels as quantising will, and let each bias undo the mean error of that."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    layers = [
        node
        for node in model.graph.node
        if node.op_type == "Conv" and sum(name in constants for name in node.input) == 2
    ]
    means = _means(model, list({node.input[0] for node in layers}), batches)
    for node in layers:
        kernel, bias = (numpy_helper.to_array(constants[name]) for name in node.input[1:])
        step = abs(kernel).max((1, 2, 3), keepdims=True).clip(1e-30) / _WEIGHT_LEVELS
        rounded = (kernel / step).round() * step
        patch = _mean_patch(node, means[node.input[0]], kernel.shape[2:])
        patch = patch.reshape(-1, kernel[0].size, 1)  # a column for each group of channels
        error = (kernel - rounded).reshape(len(patch), -1, kernel[0].size) @ patch
        store(constants[node.input[1]], rounded)
        store(constants[node.input[2]], bias + error.ravel())


def _mean_patch(
    node: onnx.NodeProto, mean_input: NDArray[np.float64], window: tuple[int, ...]
) -> NDArray[np.float64]:
    """The mean of what lies under the kernel: [channels, height, width]."""
    given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    top, left, bottom, right = given.get("pads", [0] * 4)
    down, across = given["strides"]
    padded = np.pad(mean_input, ((0, 0), (top, bottom), (left, right)))
    return sliding_window_view(padded, window, (1, 2))[:, ::down, ::across].mean((1, 2))
