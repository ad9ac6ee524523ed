"""The MTCNN cascade: P-Net proposes windows, R-Net sifts them, O-Net confirms and marks faces.

Unlike the original, it takes windows best first and drops unseen those that a confirmed face
covers, so a portrait costs a few calls of R-Net and about one of O-Net.
"""

import cmath
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Self

import numpy as np

from ageest_cli.errors import PhotoTooLargeError
from ageest_cli.faces.align import face_square
from ageest_cli.faces.decode import Photo
from ageest_cli.faces.pyramid import HALF_A_LEVEL, Pyramid, has_room
from ageest_cli.faces.windows import Proposals, Window
from ageest_cli.runtime.detector_nets import NET_NAMES, detector_graph
from ageest_cli.runtime.session import Session, open_session
from ageest_cli.schema import Framing

MAX_FACES = 2000

# Thresholds are logits: 0.85 is a probability of 0.7, 1.4 of 0.8, and 3 of 0.95.
_P_PASS_LATER = 1.2  # P-Net's weakest windows are worth a look only until a face is sure
_R_PASS = 0.85
_O_PASS = 1.4
_SURE = 3.0
_SURELY_UPRIGHT = 6.0  # O-Net hardly ever rates a face that is upside down so highly
# A page of text has thousands of places for a small phantom, and few for a large one.
_SMALL = 0.25  # of the shorter side
_CLEAR, _CLEAR_IF_SMALL = 6.0, 10.5  # for the sum of R-Net's and O-Net's
_SMALLEST_RETRIED = 0.05  # of the shorter side; it bounds the time that a landscape takes

_R_SIDE, _O_SIDE = 24, 48
# How far decoded pixels are enlarged for each net before the photo is decoded again, larger.
_STRETCH = {_R_SIDE: math.inf, _O_SIDE: 2}
_FIRST_BATCH, _BATCH = 2, 8
_LOOKS = 3
_LAST_CHANCES = 6
_LEVEL_ENOUGH = math.radians(12)
_TILTS = (cmath.rect(1, math.radians(40)), cmath.rect(1, math.radians(-40)))
_logit = attrgetter("logit")


@dataclass(frozen=True)
class Detection:
    """A face in pixels of the upright, full-size photo, laid out as in the manifest."""

    box: tuple[float, ...]
    landmarks: tuple[float, ...] | None
    confidence: float | None


class Detector:
    def __init__(self, pnet: Session, rnet: Session, onet: Session) -> None:
        self._pnet, self._rnet, self._onet = pnet, rnet, onet

    @classmethod
    def load(
        cls, folder: Path | None = None, *, threads: int = 1, provider: str | None = None
    ) -> Self:
        """With the nets that `export` wrote to `folder`, or else with facenet-pytorch's."""
        graphs = {f"{name}.onnx": detector_graph(name, folder) for name in NET_NAMES}
        return cls(*(open_session(graphs[name], name, threads, provider) for name in graphs))

    def detect(self, photo: Photo, min_face: float, *, turns: bool = True) -> list[Detection]:
        """Faces of `min_face` pixels or more, largest first.

        With `turns`, a photo without a clear upright face is searched again, and turned.
        """
        if not has_room(photo, min_face):
            return []
        pyramid = Pyramid(photo, min_face)
        faces = self._search(photo, pyramid, 0)
        if turns and not self._is_upright(photo, faces):
            faces = self._retry(photo, min_face, pyramid, faces)
        return [_detection(face) for face in sorted(faces, key=attrgetter("side"), reverse=True)]

    def refine(self, photo: Photo, faces: Sequence[Detection]) -> list[Detection | None]:
        """Look only where these faces were: each one's new place, or None if it is gone."""
        refined = []
        for face in faces:
            centre, side, direction = face_square(Framing("box", 1.15), face.box, face.landmarks)
            window = Window(centre, side, side, direction)
            (moved,) = _look(self._rnet, _R_SIDE, photo, [window])
            found = self._confirm(photo, moved if moved.logit > _R_PASS else window)
            refined.append(_detection(found) if found else None)
        return refined

    def _search(self, photo: Photo, pyramid: Pyramid, quarters: int) -> list[Window]:
        proposals, direction = pyramid.propose(self._pnet, quarters), 1j**quarters
        faces = self._sweep(photo, proposals, direction, [])
        # P-Net notices heads that are too tilted for the other two, so what is left of its
        # windows is tried leaning either way: all of them, or its favourites once a face is sure.
        if any(face.logit > _SURE for face in faces):
            proposals = proposals[proposals.logit > _SURE]
        for face in faces:
            proposals = proposals[~face.covers(proposals)]
        for tilt in _TILTS:
            faces = self._sweep(photo, proposals, direction * tilt, faces, strict=True)
        if faces or not len(proposals):
            return faces
        # R-Net gives up on faded prints sooner than O-Net does.
        largest = proposals[proposals.side > proposals.side.max() / 2][:_LAST_CHANCES]
        for window in _look(self._rnet, _R_SIDE, photo, largest.windows(direction)):
            if (faded := self._confirm(photo, window)) and self._is_clear(photo, faded):
                return [faded]
        return []

    def _sweep(
        self,
        photo: Photo,
        waiting: Proposals,
        direction: complex,
        faces: list[Window],
        strict: bool = False,
    ) -> list[Window]:
        """`faces`, and those that the waiting windows show; if `strict`, only clear ones."""
        count = _FIRST_BATCH
        while len(waiting):
            batch, waiting, count = waiting[:count].windows(direction), waiting[count:], _BATCH
            tried: list[Window] = []
            sure: list[Window] = []
            for window in sorted(_look(self._rnet, _R_SIDE, photo, batch), key=_logit)[::-1]:
                if window.logit < _R_PASS:
                    break
                if any(map(window.is_near, tried)) or any(face.covers(window) for face in sure):
                    continue
                tried.append(window)
                face = self._confirm(photo, window)
                if face and (not strict or self._is_clear(photo, face)):
                    faces = _with_face(faces, face)
                    if face.logit > _SURE:
                        sure.append(face)
                        waiting = waiting[~face.covers(waiting) & (waiting.logit > _P_PASS_LATER)]
            if len(faces) > MAX_FACES:
                raise PhotoTooLargeError(
                    f"{photo.name} shows over {MAX_FACES:,} faces; cut it up or raise --min-face."
                )
        return faces

    def _confirm(self, photo: Photo, window: Window) -> Window | None:
        """O-Net's face in `window`. It looks again, centred and levelled, while that may help."""
        face = None
        for look in range(_LOOKS):
            (seen,) = _look(self._onet, _O_SIDE, photo, [window])
            if seen.logit < _O_PASS:
                face = face if face and face.logit > _SURE else None
                break
            face, tilt = seen, cmath.phase(seen.eye_line / seen.direction)
            # A phantom seldom survives a second look.
            if face.is_near(window) and abs(tilt) < _LEVEL_ENOUGH and (look or face.logit > _SURE):
                break
            window = face._replace(direction=face.eye_line)
        return face if face and face.has_face_proportions else None

    def _retry(
        self, photo: Photo, min_face: float, pyramid: Pyramid, faces: list[Window]
    ) -> list[Window]:
        """Better than `faces`, if anything is: at sizes between the levels, or turned."""
        coarse = max(min_face, _SMALLEST_RETRIED * min(photo.width, photo.height))
        if not faces and has_room(photo, between := coarse * HALF_A_LEVEL):
            again = self._search(photo, Pyramid(photo, between), 0)
            faces = again if self._clarity(photo, again) else []
        probe = Pyramid(photo, coarse) if coarse > min_face else pyramid
        if quarters := self._best_turn(photo, probe, faces):
            return self._search(photo, pyramid, quarters) or self._search(photo, probe, quarters)
        return faces

    def _best_turn(self, photo: Photo, pyramid: Pyramid, upright: list[Window]) -> int:
        """The quarter turns that show a clearly better face than the upright ones, or 0."""
        clarities = [self._clarity(photo, upright) + 1]
        for quarters in (1, 2, 3):
            faces = self._sweep(photo, pyramid.propose(self._pnet, quarters), 1j**quarters, [])
            clarities.append(self._clarity(photo, faces))
        return clarities.index(max(clarities))

    def _is_upright(self, photo: Photo, faces: list[Window]) -> bool:
        """O-Net passes many faces that are upside down, which R-Net likes better when turned."""
        best = max(faces, key=_logit, default=None)
        if best is None or best.logit < _SURE:
            return False
        if best.logit > _SURELY_UPRIGHT:
            return True
        upright, flipped = _look(self._rnet, _R_SIDE, photo, [best, best.turned(-1)])
        return upright.logit > flipped.logit + 1

    def _is_clear(self, photo: Photo, face: Window) -> bool:
        """Each further search is one more chance for a phantom, so its faces must be clear."""
        return self._clarity(photo, [face]) > 0

    def _clarity(self, photo: Photo, faces: list[Window]) -> float:
        """The sum of both nets' logits for the best of these faces, if it is clear; else 0."""
        best = max(faces, key=_logit, default=None)
        if best is None or best.logit < _SURE:
            return 0
        (again,) = _look(self._rnet, _R_SIDE, photo, [best])
        total = best.logit + again.logit
        is_small = best.side < _SMALL * min(photo.width, photo.height)
        return total if total > (_CLEAR_IF_SMALL if is_small else _CLEAR) else 0


def _with_face(faces: list[Window], face: Window) -> list[Window]:
    """Of two that claim the same place, the likelier stays."""
    close = (other for other in faces if abs(other.centre - face.centre) < other.side + face.side)
    rivals = [other for other in close if other.covers(face) or face.covers(other)]
    if any(rival.logit >= face.logit for rival in rivals):
        return faces
    return [*(other for other in faces if other not in rivals), face]


def _look(net: Session, size: int, photo: Photo, windows: Sequence[Window]) -> list[Window]:
    """Each window as `net` corrects it, after seeing the square around it at `size` pixels."""
    cuts = []
    for window in windows:
        axis = window.side * window.direction
        corner = window.centre - axis * (0.5 + 0.5j)
        cut = photo.sample(corner, axis / size, (size, size), stretch=_STRETCH[size])
        cuts.append(cut.tobytes())
    pixels = np.frombuffer(b"".join(cuts), np.uint8).reshape(-1, size, size, 3)
    (found,) = net.run(["found"], {"pixels": pixels})
    seen = []
    for window, (logit, x1, y1, x2, y2, *marks) in zip(windows, found.tolist(), strict=True):
        side, axis = window.side, window.side * window.direction
        points = [
            window.centre + complex(x - 0.5, y - 0.5) * axis
            for x, y in zip(marks[:5], marks[5:], strict=True)
        ]
        centre = window.centre + complex(x1 + x2, y1 + y2) / 2 * axis
        width, height = side * (1 + x2 - x1), side * (1 + y2 - y1)
        seen.append(Window(centre, width, height, window.direction, logit, points))
    return seen


def _detection(face: Window) -> Detection:
    half = complex(face.width, face.height) / 2
    if abs(face.direction.imag) > abs(face.direction.real):
        half = complex(half.imag, half.real)
    box = _flat((face.centre - half, face.centre + half))
    return Detection(box, _flat(face.points), round(1 / (1 + math.exp(-face.logit)), 4))


def _flat(points: Iterable[complex]) -> tuple[float, ...]:
    return tuple(round(value, 2) for point in points for value in (point.real, point.imag))
