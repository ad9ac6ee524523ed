"""An age model's graph with 8-bit weights and activations."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import quantization

_BATCH = 8


class _Faces(quantization.CalibrationDataReader):
    def __init__(self, faces: NDArray[np.uint8]) -> None:
        self._batches = iter(np.array_split(faces, len(faces) // _BATCH))

    def get_next(self) -> dict[str, NDArray[np.uint8]] | None:
        batch = next(self._batches, None)
        return None if batch is None else {"faces": batch}


def to_int8(model: onnx.ModelProto, faces: NDArray[np.uint8]) -> onnx.ModelProto:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "int8.onnx"
        quantization.quantize_static(
            model,
            path,
            _Faces(faces),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Relu", "Add", "Gemm", "GlobalAveragePool"],
        )
        return onnx.load(path)
