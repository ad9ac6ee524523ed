"""Rescaling a graph's channels, without changing its result, so that 8 bits suit all of them.

An int8 tensor has one scale. Mobile nets have channels fifty times as wide as their neighbours,
which would leave those only a few levels.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from ageest_cli.runtime.session import open_session

Floats = NDArray[np.float32]

_PASS_SCALES_ON = ("Relu", "Add", "MaxPool", "GlobalAveragePool")
_NARROWEST = 0.1  # of the median channel: one that is nearly silent here may not be elsewhere


def equalise(model: onnx.ModelProto, batches: Iterable[NDArray[np.uint8]]) -> None:
    """Divide channels by a factor in the convolutions that make them, and undo it in the next."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    groups = list(_groups(model.graph))
    names = [name for _, readers in groups for name in {node.input[0] for node in readers}]
    peaks = dict.fromkeys(names, np.zeros(1, np.float32))
    for values in tensor_values(model, names, batches):
        peaks = {name: np.maximum(peaks[name], abs(values[name]).max((0, 2, 3))) for name in names}

    def read(name: str) -> Floats:
        return numpy_helper.to_array(constants[name])

    def multiply(name: str, factors: NDArray[np.floating], axis: int) -> None:
        store(constants[name], (read(name).swapaxes(axis, -1) * factors).swapaxes(axis, -1))

    for makers, readers in groups:
        factors = _floored(np.max([peaks[node.input[0]] for node in readers], axis=0))
        # A depthwise convolution has a scale for each channel, so it undoes any factor for free.
        # In the others the weights' columns get uneven instead, and the two share the burden.
        if dense := [read(node.input[1]) for node in readers if _groups_of(node) == 1]:
            rows = np.concatenate([abs(weights).max((2, 3)) for weights in dense])
            columns = (rows / np.maximum(rows.max(1, keepdims=True), 1e-30)).max(0)
            factors = np.sqrt(factors / _floored(columns))
        for node in makers:
            for name in node.input[1:]:
                multiply(name, 1 / factors, 0)
        for node in readers:
            multiply(node.input[1], factors, 1 if _groups_of(node) == 1 else 0)


def store(constant: onnx.TensorProto, value: NDArray[np.floating]) -> None:
    constant.CopyFrom(numpy_helper.from_array(value.astype(np.float32), constant.name))


def _floored(widths: Floats) -> Floats:
    typical = np.median(widths[widths > 0]) if widths.any() else np.float32(1)
    return np.maximum(widths / typical, _NARROWEST)


def _groups_of(node: onnx.NodeProto) -> int:
    return next((each.i for each in node.attribute if each.name == "group"), 1)


def _groups(graph: onnx.GraphProto) -> Iterator[tuple[list[onnx.NodeProto], list[onnx.NodeProto]]]:
    """For tensors that must share their factors: the convolutions that make and that read them."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    maker = {name: node for node in graph.node for name in node.output}
    readers = defaultdict(list)
    together: dict[str, set[str]] = {name: {name} for name in maker}
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
        if node.op_type in _PASS_SCALES_ON:
            joined = set().union(*(together.get(n, {n}) for n in (*node.input, *node.output)))
            together |= dict.fromkeys(joined, joined)

    def can_rescale(node: onnx.NodeProto) -> bool:
        own = all(name in shapes and len(readers[name]) == 1 for name in node.input[1:])
        if node.op_type != "Conv" or not own:
            return False
        return _groups_of(node) == 1 or shapes[node.input[1]][:2] == [_groups_of(node), 1]

    for names in sorted({tuple(sorted(group)) for group in together.values()}):
        if all(name in maker for name in names):
            sides = ([maker[name] for name in names], [n for name in names for n in readers[name]])
            made, read = ([n for n in side if n.op_type not in _PASS_SCALES_ON] for side in sides)
            if read and all(map(can_rescale, made + read)):
                yield made, read


def tensor_values(
    model: onnx.ModelProto, names: list[str], batches: Iterable[NDArray[np.uint8]]
) -> Iterator[dict[str, Floats]]:
    """The graph's inner tensors of these names, for each batch of faces."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = open_session(probe.SerializeToString(), "The model")
    for batch in batches if names else ():
        yield dict(zip(names, session.run(names, {"faces": batch}), strict=True))
