"""The two file formats: the manifest's columns and the checkpoint's header."""

import json
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Literal, Self

from ageest_cli.errors import UserError

FORMAT_VERSION = 1
HEADER_KEY = "ageest"  # the header's name in safetensors and ONNX metadata
SEEN_TENSOR = "seen"  # beside the weights: keys of the photos and subjects trained on
MAX_AGE = 100  # a model's distribution covers the whole years from 0 to this
OLDEST_PERSON = 130  # a label above this is a mistake, such as a year of birth
DEFAULT_LEVEL = 0.9
DEFAULT_CROP_SIZE = 384
DetectorName = Literal["fast", "mtcnn"]
DEFAULT_DETECTOR: DetectorName = "fast"

# Lists are flat. `landmarks` is x, y of the eye on the picture's left, the other eye, the nose and
# the mouth's corners; `crop_transform` is a 2x3 matrix, row by row. A pixel's centre is at +0.5.
COLUMNS: dict[str, type] = {
    "path": str,
    "photo_hash": str,
    "dataset": str,
    "subject": str,
    "age": float,
    "age_min": float,
    "age_max": float,
    "fold": int,
    "split": str,
    "status": str,
    "error": str,
    "face": int,
    "faces_in_photo": int,
    "box": list,
    "landmarks": list,
    "confidence": float,
    "crop": bytes,
    "crop_transform": list,
    "predicted_age": float,
    "predicted_low": float,
    "predicted_high": float,
    "predicted_group": str,
    "model": str,
}


class Status(StrEnum):
    OK = "ok"
    NO_FACE = "no_face"
    AMBIGUOUS = "ambiguous"
    UNREADABLE = "unreadable"
    TOO_LARGE = "too_large"


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


@dataclass(frozen=True)
class Framing:
    """The square around a face that a model looks at, with the eyes level.

    `span` is its side: in face units (about the distance between the eyes) for `landmarks`, and
    in sides of the detector's box for `box`.
    """

    anchor: Literal["landmarks", "box"]
    span: float


@dataclass(frozen=True)
class Architecture:
    """All that is needed to build a net and feed it."""

    backbone: str
    head: str
    dense: tuple[int, ...]
    dropout: float
    input_size: int
    framing: Framing
    normalisation: Literal["backbone", "per_image"]
    estimate: Literal["mean", "median"]
    feature_dropout: float = 0.0


@dataclass(frozen=True)
class Header:
    """What a checkpoint, or a model exported from it, says about itself."""

    name: str
    architecture: Architecture
    # Written and read by `scoring.calibration`; None until the model is calibrated.
    calibration: dict[str, Any] | None = None
    recipe: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    # This model's data and its ancestors', oldest first: `name`, `role`, `faces` and `terms`.
    trained_on: list[dict[str, Any]] = field(default_factory=list)
    # A record for each epoch: `epoch`, `loss`, `validation_mae`, and the head's own values.
    history: list[dict[str, float]] = field(default_factory=list)
    format_version: int = FORMAT_VERSION

    def _is_sound(self) -> bool:
        net = self.architecture
        return (
            all(isinstance(text, str) for text in (self.name, net.backbone, net.head))
            and all(type(size) is int and 0 < size <= 65536 for size in net.dense)
            and net.input_size in range(1, 1025)
            and all(0 <= share < 1 for share in (net.dropout, net.feature_dropout))
            and net.framing.anchor in ("landmarks", "box")
            and 0 < net.framing.span < 100
            and isinstance(self.calibration, dict | None)
            and all(isinstance(part, dict) for part in (self.recipe, *self.history))
            and all({"name", "role", "faces", "terms"} <= set(data) for data in self.trained_on)
        )

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | None, source: str) -> Self:
        """Parse the metadata under `HEADER_KEY` of the file that messages call `source`."""
        if text is None:
            raise UserError(f"{source} is not an ageest model; make one with `ageest train`.")
        try:
            fields = json.loads(text)
            if fields["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{source} has format version {fields['format_version']}, and this ageest "
                    f"reads up to {FORMAT_VERSION}; upgrade ageest."
                )
            net = fields["architecture"]
            net |= {"framing": Framing(**net["framing"]), "dense": tuple(net["dense"])}
            header = cls(**fields | {"architecture": Architecture(**net)})
            if not header._is_sound():
                raise ValueError("a value is out of range")
            return header
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{source} has a damaged header; copy or train it again.") from error
