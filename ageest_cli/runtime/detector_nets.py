"""Where MTCNN's three nets come from: an exported folder, or facenet-pytorch through the cache."""

from importlib.util import find_spec
from pathlib import Path

from ageest_cli.errors import UserError
from ageest_cli.runtime.cache import cached

NET_NAMES = ("pnet", "rnet", "onet")  # an exported folder holds each as NAME.onnx
_CONVERTER = Path(__file__).parent.parent / "models" / "mtcnn_onnx.py"


def detector_graph(name: str, folder: Path | None = None) -> bytes:
    """One of `NET_NAMES` in ONNX: the file in `folder` if it has one."""
    if folder and (exported := folder / f"{name}.onnx").is_file():
        return exported.read_bytes()
    package = find_spec("facenet_pytorch")  # importing it would import torch
    if package is None or package.origin is None:
        raise UserError(
            f"The detector's {name}.onnx is not beside the model, and facenet-pytorch is not "
            "installed; pass the folder that `ageest export` wrote as --model."
        )
    weights = Path(package.origin).parent / "data" / f"{name}.pt"

    def convert() -> bytes:
        from ageest_cli.models.mtcnn_onnx import net_to_onnx

        return net_to_onnx(name, weights)

    return cached(name, [weights, _CONVERTER], convert)
