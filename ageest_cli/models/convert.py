"""A checkpoint as one ONNX graph, with its preprocessing and header inside."""

import io
import warnings
from pathlib import Path

import onnx
import torch

from ageest_cli.models.checkpoint import Checkpoint
from ageest_cli.models.net import AgeNet
from ageest_cli.schema import HEADER_KEY, Header


def checkpoint_to_onnx(path: Path) -> bytes:
    checkpoint = Checkpoint.read(path)
    return net_to_onnx(checkpoint.net(), checkpoint.header)


def net_to_onnx(net: AgeNet, header: Header) -> bytes:
    size = net.architecture.input_size
    names = ["faces", "age", "probabilities"]
    exported = io.BytesIO()
    # The tracing exporter takes under a second where the newer one takes over ten, and that wait
    # is part of a user's first `predict`. It is deprecated, hence the upper bound on torch.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            net.eval(),
            (torch.zeros(2, size, size, 3, dtype=torch.uint8),),
            exported,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            input_names=names[:1],
            output_names=names[1:],
            dynamic_axes={name: {0: "batch"} for name in names},
        )
    model = onnx.load_from_string(exported.getvalue())
    onnx.helper.set_model_props(model, {HEADER_KEY: header.to_json()})
    return model.SerializeToString()
