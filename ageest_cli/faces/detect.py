"""What both detectors give, and the steps that they share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import ClassVar

import numpy as np

from ageest_cli.errors import PhotoTooLargeError
from ageest_cli.faces.align import face_square
from ageest_cli.faces.decode import Photo
from ageest_cli.faces.windows import Window
from ageest_cli.runtime.session import Session
from ageest_cli.schema import Framing

MAX_FACES = 2000
ALSO_SMALLER = 0.75  # of the smallest face asked for, as sides are only estimates


@dataclass(frozen=True)
class Detection:
    """A face in pixels of the upright, full-size photo, laid out as in the manifest."""

    box: tuple[float, ...]
    landmarks: tuple[float, ...] | None
    confidence: float | None


class Detector(ABC):
    NETS: ClassVar[tuple[str, ...]]  # the names of the nets that its constructor takes

    def detect(self, photo: Photo, min_face: float, *, turns: bool = True) -> list[Detection]:
        """Faces of `min_face` pixels or more, largest first.

        With `turns`, more is tried on a photo that shows no clear face, in case it is turned.
        """
        found = self._find(photo, min_face, turns)
        faces = (face for face in found if face.side >= ALSO_SMALLER * min_face)
        return [_detection(face) for face in sorted(faces, key=attrgetter("side"), reverse=True)]

    def refine(self, photo: Photo, faces: Sequence[Detection]) -> list[Detection | None]:
        """Look only where these faces were: each one's new place, or None if it is gone."""
        squares = (face_square(Framing("box", 1.15), face.box, face.landmarks) for face in faces)
        found = (self._find_again(photo, Window(at, side, side, way)) for at, side, way in squares)
        return [face and _detection(face) for face in found]

    @abstractmethod
    def _find(self, photo: Photo, min_face: float, turns: bool) -> list[Window]: ...

    @abstractmethod
    def _find_again(self, photo: Photo, window: Window) -> Window | None: ...


def look(
    net: Session,
    photo: Photo,
    windows: Sequence[Window],
    *,
    size: int,
    stretch: float,
    margin: float = 1,
) -> list[Window]:
    """Each window as `net` corrects it, after seeing `margin` times its side at `size` pixels.

    Decoded pixels are enlarged by up to `stretch` before the photo is decoded again, larger.
    """
    cuts = []
    for window in windows:
        axis = margin * window.side * window.direction
        corner = window.centre - axis * (0.5 + 0.5j)
        cuts.append(photo.sample(corner, axis / size, (size, size), stretch=stretch).tobytes())
    pixels = np.frombuffer(b"".join(cuts), np.uint8).reshape(-1, size, size, 3)
    (found,) = net.run(["found"], {"pixels": pixels})
    seen = []
    for window, (logit, x1, y1, x2, y2, *marks) in zip(windows, found.tolist(), strict=True):
        side = margin * window.side
        axis = side * window.direction
        points = [
            window.centre + complex(x - 0.5, y - 0.5) * axis
            for x, y in zip(marks[:5], marks[5:], strict=True)
        ]
        centre = window.centre + complex(x1 + x2, y1 + y2) / 2 * axis
        width, height = side * (1 + x2 - x1), side * (1 + y2 - y1)
        seen.append(Window(centre, width, height, window.direction, logit, points))
    return seen


def with_face(faces: list[Window], face: Window, photo: Photo) -> list[Window]:
    """Of two that claim the same place, the likelier stays."""
    close = (other for other in faces if abs(other.centre - face.centre) < other.side + face.side)
    rivals = [other for other in close if other.covers(face) or face.covers(other)]
    if any(rival.logit >= face.logit for rival in rivals):
        return faces
    if len(faces) - len(rivals) >= MAX_FACES:
        raise PhotoTooLargeError(
            f"{photo.name} shows over {MAX_FACES:,} faces; cut it up or raise --min-face."
        )
    return [*(other for other in faces if other not in rivals), face]


def _detection(face: Window) -> Detection:
    half = complex(face.width, face.height) / 2
    if abs(face.direction.imag) > abs(face.direction.real):
        half = complex(half.imag, half.real)
    box = _flat((face.centre - half, face.centre + half))
    return Detection(box, _flat(face.points), round(1 / (1 + math.exp(-face.logit)), 4))


def _flat(points: Iterable[complex]) -> tuple[float, ...]:
    return tuple(round(value, 2) for point in points for value in (point.real, point.imag))
