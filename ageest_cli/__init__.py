"""Estimate age from faces, and say how far to trust the answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ageest_cli.errors import UserError
    from ageest_cli.inference.estimator import Estimator, Face

__version__ = "0.1.0"
__all__ = ["Estimator", "Face", "UserError"]

_HOMES = {"Estimator": "inference.estimator", "Face": "inference.estimator", "UserError": "errors"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` loads neither numpy nor onnxruntime.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
