"""An age model's graph with 8-bit weights and activations."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper
from onnxruntime import quantization

from ageest_cli.models.equalise import equalise, store, tensor_values
from ageest_cli.models.rounding import round_weights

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
    wanted = _mean(model, output, batches)
    equalise(model, batches)
    round_weights(model, batches, _WEIGHT_LEVELS)
    model = _quantised(model, batches, last.name)
    # What is left of the error has a mean, which would shift every age the same way.
    bias = next(tensor for tensor in model.graph.initializer if tensor.name == bias_name)
    drift = _mean(model, output, batches) - wanted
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
                extra_options={
                    "OpTypesToExcludeOutputQuantization": ["Gemm"],
                    "CalibMovingAverage": True,  # a range is a typical batch's, not one outlier's
                },
            )
            return onnx.load(Path(folder) / "int8.onnx")
    finally:
        logging.disable(logging.NOTSET)


def _mean(model: onnx.ModelProto, name: str, batches: Batches) -> NDArray[np.float32]:
    return np.concatenate([each[name] for each in tensor_values(model, [name], batches)]).mean(0)
