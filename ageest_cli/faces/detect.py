"""The MTCNN cascade: P-Net proposes windows, R-Net sifts them, O-Net confirms and marks faces."""

import cmath
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ageest_cli.faces.align import PADDING, face_square
from ageest_cli.faces.decode import Photo
from ageest_cli.runtime.detector_nets import NET_NAMES, detector_graph
from ageest_cli.runtime.session import Session, open_session
from ageest_cli.schema import Framing

Floats = NDArray[np.float64]


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


P_THRESHOLD, R_THRESHOLD, O_THRESHOLD = _logit(0.6), _logit(0.7), _logit(0.7)
SURE = 0.95
FACTOR = 0.709
MARGIN = 2
TILT = 10
MOVED = 0.15


@dataclass(frozen=True)
class Detection:
    """A face in pixels of the upright, full-size photo, laid out as in the manifest."""

    box: tuple[float, ...]
    landmarks: tuple[float, ...] | None
    confidence: float | None


class _Face(NamedTuple):
    logit: float
    centre: complex
    size: complex
    points: list[complex]
    direction: complex

    @property
    def side(self) -> float:
        return max(self.size.real, self.size.imag)

    @property
    def eye_line(self) -> complex:
        across = self.points[1] - self.points[0] + self.points[4] - self.points[3]
        return across / abs(across) if across else self.direction

    def detection(self) -> Detection:
        half = self.size / 2
        if abs(self.direction.imag) > abs(self.direction.real):
            half = complex(half.imag, half.real)
        corners = (self.centre - half, self.centre + half)
        return Detection(_flat(corners), _flat(self.points), 1 / (1 + math.exp(-self.logit)))


def _flat(points: Iterable[complex]) -> tuple[float, ...]:
    return tuple(round(value, 2) for point in points for value in (point.real, point.imag))


class Detector:
    def __init__(self, pnet: Session, rnet: Session, onet: Session) -> None:
        self._pnet, self._rnet, self._onet = pnet, rnet, onet

    @classmethod
    def load(
        cls, folder: Path | None = None, *, threads: int = 1, provider: str | None = None
    ) -> Self:
        return cls(
            *(
                open_session(detector_graph(name, folder), f"{name}.onnx", threads, provider)
                for name in NET_NAMES
            )
        )

    def refine(self, photo: Photo, faces: Sequence[Detection]) -> list[Detection | None]:
        """Look again only where these faces were: each one's new place, or None if it is gone."""
        refined: list[Detection | None] = []
        for face in faces:
            centre, side, direction = face_square(Framing("box", 1), face.box, face.landmarks)
            found = _run(self._rnet, 24, photo, [centre], [side * 1.15], [direction]).T
            centres, sides = _regress(centre, side * 1.15, direction, found)
            again = self._confirm(photo, centres, sides, [direction])
            refined.append(again[0].detection() if again else None)
        return refined

    def detect(self, photo: Photo, min_face: float, *, turns: bool = True) -> list[Detection]:
        canvas, places = _pyramid(photo, min_face)
        if not len(places):
            return []
        faces = self._search(photo, canvas, places, 0)
        if turns and not faces:
            for quarter in (1, 3, 2):
                turned = self._search(photo, canvas, places, quarter)
                best = max((face.logit for face in turned), default=0)
                if best > max([_logit(0.99), *(face.logit for face in faces)]):
                    faces = turned
        return [face.detection() for face in sorted(faces, key=lambda face: -face.side)]

    def _search(self, photo, canvas, places, quarter):
        direction = 1j**quarter
        found = self._pnet.run(
            None, {"pixels": np.ascontiguousarray(np.rot90(canvas, quarter))[None]}
        )[0][0]
        rows, columns = np.nonzero(found[0] > P_THRESHOLD)
        if not len(rows):
            return []
        found = found[:, rows, columns].astype(float)
        middle = complex(*canvas.shape[1::-1]) / 2
        turned_middle = complex(middle.imag, middle.real) if quarter % 2 else middle
        cells = (2 * columns + 6 + 1j * (2 * rows + 6) - turned_middle) * direction + middle
        left, top, right, bottom, step = places.T[:, :, None]
        inside = (
            (cells.real >= left)
            & (cells.real <= right)
            & (cells.imag >= top)
            & (cells.imag <= bottom)
        )
        left, top, _, _, step = places[inside.argmax(0)].T
        centres, sides = _regress(
            (cells - left - 1j * top) * step + step / 2, 11 * step, direction, found
        )
        keep = inside.any(0)
        centres, sides, logits = centres[keep], sides[keep], found[0][keep]
        keep = _suppress(centres, sides, logits, 0.5)
        centres, sides = centres[keep], sides[keep]
        if not len(keep):
            return []
        found = _run(self._rnet, 24, photo, centres, sides, [direction] * len(sides)).T
        centres, sides = _regress(centres, sides, direction, found)
        keep = found[0] > R_THRESHOLD
        centres, sides, logits = centres[keep], sides[keep], found[0][keep]
        faces = []
        while len(sides):
            keep = _suppress(centres, sides, logits, 0.3)
            new = self._confirm(photo, centres[keep], sides[keep], [direction] * len(keep))
            faces += new
            left = np.ones(len(sides), bool)
            left[keep] = False
            for face in new:
                left &= (
                    _overlap(centres, sides, face.centre, face.side)
                    < 0.3 * (sides**2 + face.side**2) / 1.3
                )
            centres, sides, logits = centres[left], sides[left], logits[left]
        kept = []
        for face in sorted(faces, key=lambda face: -face.logit):
            if all(
                _overlap(face.centre, face.side, o.centre, o.side)
                < 0.6 * min(face.side, o.side) ** 2
                for o in kept
            ):
                kept.append(face)
        return kept

    def _confirm(self, photo, centres, sides, directions):
        faces = []
        for face, centre, side in zip(
            self._mark(photo, centres, sides, directions), centres, sides
        ):
            if face.logit < O_THRESHOLD:
                continue
            for _ in range(3):
                tilt = abs(math.degrees(cmath.phase(face.eye_line / face.direction)))
                if (
                    tilt < TILT
                    and abs(face.centre - centre) + abs(face.side - side) / 2 < MOVED * side
                ):
                    break
                centre, side = face.centre, face.side
                (again,) = self._mark(photo, [centre], [side], [face.eye_line])
                if again.logit < O_THRESHOLD:
                    break
                face = again
            faces.append(face)
        return faces

    def _mark(self, photo, centres, sides, directions):
        faces = []
        found = _run(self._onet, 48, photo, centres, sides, directions).tolist()
        for (logit, x1, y1, x2, y2, *marks), centre, side, direction in zip(
            found, centres, sides, directions
        ):
            centre, side = complex(centre), float(side)
            axis = side * direction
            points = [
                centre + complex(x - 0.5, y - 0.5) * axis for x, y in zip(marks[:5], marks[5:])
            ]
            size = complex(1 + x2 - x1, 1 + y2 - y1) * side
            faces.append(
                _Face(logit, centre + complex(x1 + x2, y1 + y2) / 2 * axis, size, points, direction)
            )
        return faces


def _regress(centres, sides, direction, found):
    _, x1, y1, x2, y2 = found
    return centres + (x1 + x2 + 1j * (y1 + y2)) * (direction / 2) * sides, sides * (
        1 + np.maximum(x2 - x1, y2 - y1)
    )


def _overlap(centres, sides, centre, side):
    apart, reach, smaller = centres - centre, (sides + side) / 2, np.minimum(sides, side)
    return np.minimum(np.maximum(reach - abs(apart.real), 0), smaller) * np.minimum(
        np.maximum(reach - abs(apart.imag), 0), smaller
    )


def _suppress(centres, sides, logits, limit):
    order, keep = np.argsort(-logits, kind="stable"), []
    if len(order) <= 600:
        areas = sides**2
        clash = _overlap(centres, sides, centres[:, None], sides[:, None]) > limit / (1 + limit) * (
            areas + areas[:, None]
        )
        gone = np.zeros(len(order), bool)
        for index in order.tolist():
            if not gone[index]:
                keep.append(index)
                gone |= clash[index]
        return keep
    while len(order):
        best, order = order[0], order[1:]
        keep.append(best)
        order = order[
            _overlap(centres[order], sides[order], centres[best], sides[best])
            <= limit / (1 + limit) * (sides[order] ** 2 + sides[best] ** 2)
        ]
    return keep


def _run(net, size, photo, centres, sides, directions):
    cuts = []
    for centre, side, direction in zip(
        np.asarray(centres).tolist(), np.asarray(sides).tolist(), directions
    ):
        image, reduction = photo.level(
            side / size * (1 if size == 48 else 0.99)
            if size == 48
            else max(side / size, min(photo._levels))
        )
        axis = side * direction / reduction / size / 2
        corner = centre / reduction - axis * complex(size, size)
        matrix = (axis.real, -axis.imag, corner.real, axis.imag, axis.real, corner.imag)
        cuts.append(
            image.transform((2 * size, 2 * size), Image.Transform.AFFINE, matrix, fillcolor=PADDING)
            .reduce(2)
            .tobytes()
        )
    pixels = np.frombuffer(b"".join(cuts), np.uint8).reshape(-1, size, size, 3)
    return np.concatenate(
        [net.run(None, {"pixels": pixels[i : i + 16]})[0] for i in range(0, len(pixels), 16)]
    )


def _pyramid(photo, min_face):
    step = min_face / 12
    photo.level(step)
    steps = []
    while min(photo.width, photo.height) / step >= 8:
        steps.append(step)
        step /= FACTOR
    if not steps:
        return None, []
    places, levels = [], []
    x = y = MARGIN
    width = int(photo.width / steps[0]) + 2 * MARGIN
    width += width % 2
    bottom = 0
    for step in steps:
        image, reduction = photo.level(step)
        w, h = int(photo.width / step), int(photo.height / step)
        levels.append(
            image.resize(
                (w, h),
                Image.Resampling.BILINEAR,
                (
                    0,
                    0,
                    min(image.width, w * step / reduction),
                    min(image.height, h * step / reduction),
                ),
            )
        )
        if x + w + MARGIN > width:
            x, y = MARGIN, bottom
        places.append((x, y, x + w, y + h, step))
        x += w + MARGIN + w % 2
        bottom = max(bottom, y + h + MARGIN + h % 2)
    canvas = Image.new("RGB", (width, bottom), PADDING)
    for level, place in zip(levels, places):
        canvas.paste(level, place[:2])
    return np.asarray(canvas), np.array(places)
