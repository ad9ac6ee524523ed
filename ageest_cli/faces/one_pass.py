"""ageest's own detector: a finder passes once over a small copy, and a marker checks its finds.

MTCNN's O-Net gives a second opinion where the marker is unsure, and the final landmarks.

Our two nets take `pixels`, uint8 [N, height, width, 3], and give `found`. The finder's has six
values for each cell: the logit of a face, the way to its centre in cells, the log of its side in
`UNIT_SIDE`s, and the direction of its eye line, which may be any. The marker's is laid out as
O-Net's. `model/detector` trains them.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ageest_cli.faces.decode import Photo
from ageest_cli.faces.detect import ALSO_SMALLER, Detector, look, with_face
from ageest_cli.faces.windows import Proposals, Window
from ageest_cli.runtime.session import Session

# In pixels of the nets' inputs.
CELL = 8
UNIT_SIDE = 20
SMALLEST_FOUND, LARGEST_FOUND = 12, 64
MARKER_SIDE = 48
MARGIN = 1.25  # the marker sees this many sides of a face

_BLOCK = 2 * CELL  # the finder takes multiples of this
_TILE = 40 * _BLOCK
_LEVELS_APART = 4

# Thresholds are logits.
_WORTH_A_LOOK, _WORTH_A_LOOK_IF_TINY = -1.5, -1.0
_WORTH_ANOTHER = _WORTH_RETRYING = -1.0
_PASS, _PASS_IF_LARGE, _PASS_IF_TURNED = 2.75, 1.5, 4.0  # for the mean of the marker's and O-Net's
_SURE = 6.0
_VETO, _PLACES_WELL = 0.0, 1.0  # for O-Net's last look

_LARGE = 0.4  # of the shorter side; a photo has few places for so large a phantom
_TINY = 0.15  # of it too; a photo has very many places for so small a one
_LEANING = math.cos(math.radians(35))
_SAME_PLACE = 0.5  # of the smaller side, or a large face's windows would hide its small neighbours
_LOOKS = 3
_BATCH = 16


class OnePass(Detector):
    NETS = ("finder", "marker", "onet")

    def __init__(self, finder: Session, marker: Session, onet: Session) -> None:
        self._finder = finder
        self._mark = partial(look, marker, size=MARKER_SIDE, stretch=math.inf, margin=MARGIN)
        self._onet = partial(look, onet, size=48)

    def _find(self, photo: Photo, min_face: float, turns: bool) -> list[Window]:
        return self._placed(photo, self._search(photo, min_face, turns))

    def _find_again(self, photo: Photo, window: Window) -> Window | None:
        (seen,) = self._onet(photo, [window], stretch=2)
        if seen.logit > _PASS and _fits(window, seen):
            return seen
        return next(iter(self._placed(photo, self._confirm(photo, [window]))), None)

    def _placed(self, photo: Photo, rough: list[Window]) -> list[Window]:
        """O-Net has the last word, as its landmarks waver half as much as the marker's."""
        if not rough:
            return []
        exact = self._onet(photo, [face.levelled() for face in rough], stretch=2)
        return [
            seen._replace(logit=face.logit) if seen.logit > _PLACES_WELL else face
            for face, seen in zip(rough, exact, strict=True)
            if seen.logit > _VETO
        ]

    def _search(self, photo: Photo, min_face: float, turns: bool) -> list[Window]:
        windows = self._propose(photo, min_face)
        # From a few pixels, the finder can mistake a face's direction or size.
        upright = [each._replace(direction=1) for each in windows if each.direction.real < _LEANING]
        faces = self._confirm(photo, windows + upright)
        if faces or not (turns and windows and windows[0].logit > _WORTH_RETRYING):
            return faces
        best = windows[0]
        sizes = [best._replace(width=by * best.side, height=by * best.side) for by in (0.7, 1.3)]
        turned = [best.turned(1j**quarters) for quarters in (1, 2, 3)]
        return self._confirm(photo, sizes) or self._confirm(photo, turned, _PASS_IF_TURNED)

    def _propose(self, photo: Photo, min_face: float) -> list[Window]:
        """The finder's best window for each place, the likeliest first."""
        tiny = _TINY * min(photo.width, photo.height)
        windows = [
            window
            for tile in _tiles(photo, min_face)
            for window in self._windows(photo, *tile)
            if window.side > ALSO_SMALLER * min_face
            and (window.side > tiny or window.logit > _WORTH_A_LOOK_IF_TINY)
        ]
        windows.sort(key=lambda window: -window.logit)
        return _distinct(windows)

    def _windows(
        self, photo: Photo, corner: complex, step: float, size: tuple[int, int]
    ) -> Iterator[Window]:
        pixels = np.asarray(photo.sample(corner, step, size))
        ((found,),) = self._finder.run(["found"], {"pixels": pixels[None]})
        rows, columns = np.nonzero(found[0] > _WORTH_A_LOOK)
        cells = zip(
            rows.tolist(), columns.tolist(), found[:, rows, columns].T.tolist(), strict=True
        )
        for row, column, (logit, right, down, log_side, cos, sin) in cells:
            centre = corner + complex(column + 0.5 + right, row + 0.5 + down) * CELL * step
            side, across = math.exp(log_side) * UNIT_SIDE * step, complex(cos, sin) or 1
            yield Window(centre, side, side, across / abs(across), logit)

    def _confirm(
        self, photo: Photo, windows: list[Window], passing: float | None = None
    ) -> list[Window]:
        """The faces in these windows. The marker looks again at one that it had to move far."""
        faces: list[Window] = []
        for looks_left in reversed(range(_LOOKS)):
            waiting, windows = windows, []
            while waiting:
                # The likeliest goes alone: in a portrait, it covers most of the others.
                count = _BATCH if faces else 1
                batch, waiting = waiting[:count], waiting[count:]
                for window, face in zip(batch, self._mark(photo, batch), strict=True):
                    hopeful = face.logit > _WORTH_ANOTHER
                    if looks_left and (hopeful or window.logit > 0) and not _fits(window, face):
                        windows.append(face.levelled())
                    elif hopeful and not any(_is_part(face, other) for other in faces):
                        face = self._judged(photo, face)
                        if face.logit > (passing or _pass(photo, face)):
                            faces = with_face(faces, face, photo)
                            waiting = [each for each in waiting if not _is_part(each, face)]
        return faces

    def _judged(self, photo: Photo, face: Window) -> Window:
        """A doubtful face gets the mean of the marker's logit and O-Net's."""
        if face.logit > _SURE:
            return face
        (other,) = self._onet(photo, [face.levelled()], stretch=math.inf)
        return face._replace(logit=(face.logit + other.logit) / 2)


def _is_part(window: Window, face: Window) -> bool:
    return face.logit > _SURE and face.covers(window)


def _pass(photo: Photo, face: Window) -> float:
    return _PASS_IF_LARGE if face.side > _LARGE * min(photo.width, photo.height) else _PASS


def _fits(window: Window, face: Window) -> bool:
    return face.is_near(window) and abs(face.eye_line - window.direction) < math.radians(15)


def _distinct(windows: list[Window]) -> list[Window]:
    """The windows, less those about the same face as an earlier one."""
    kept: list[Window] = []
    every = Proposals.of(windows)
    repeats = np.zeros(len(windows), bool)
    for index, window in enumerate(windows):
        if not repeats[index]:
            kept.append(window)
            repeats |= window.misfit(every) < _SAME_PLACE * np.minimum(window.side, every.side)
    return kept


def _tiles(photo: Photo, min_face: float) -> Iterator[tuple[complex, float, tuple[int, int]]]:
    """What the finder is shown: each piece's corner, the photo's pixels to one of its own, size."""
    step, shorter = min_face / SMALLEST_FOUND, min(photo.width, photo.height)
    has_room = shorter >= ALSO_SMALLER * min_face
    while has_room:
        for top, height in _spans(photo.height / step):
            for left, width in _spans(photo.width / step):
                yield complex(left, top) * step, step, (width, height)
        # A face can be somewhat larger than a photo that it fills.
        has_room = 1.25 * shorter / step > LARGEST_FOUND
        step *= _LEVELS_APART


def _spans(length: float) -> Iterator[tuple[int, int]]:
    """Starts and lengths of pieces that overlap enough for every face to lie within one."""
    whole = math.ceil(length / _BLOCK) * _BLOCK
    for start in range(0, max(whole - LARGEST_FOUND, 1), _TILE - LARGEST_FOUND):
        yield start, min(_TILE, whole - start)
