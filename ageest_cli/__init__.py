"""Estimate age from faces, and say how far to trust the answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ageest_cli.errors import UserError
    from ageest_cli.inference.camera import Camera
    from ageest_cli.inference.estimator import Estimator, Face
    from ageest_cli.inference.tracking import Frame, TrackedFace, Tracker, View
    from ageest_cli.inference.video import read_video

__version__ = "0.1.0"
__all__ = [
    "Camera",
    "Estimator",
    "Face",
    "Frame",
    "TrackedFace",
    "Tracker",
    "UserError",
    "View",
    "read_video",
]

_HOMES = {
    "Estimator": "inference.estimator",
    "Face": "inference.estimator",
    "UserError": "errors",
    "Camera": "inference.camera",
    "read_video": "inference.video",
    **dict.fromkeys(["Frame", "TrackedFace", "Tracker", "View"], "inference.tracking"),
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` loads neither numpy nor onnxruntime.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
