"""MTCNN's first stage: a photo at every scale on one canvas, and P-Net's windows on it."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ageest_cli.faces.align import PADDING
from ageest_cli.faces.decode import Photo
from ageest_cli.faces.windows import Proposals
from ageest_cli.runtime.session import Session

_CELL = 12  # P-Net looks at squares of this side, at every second pixel
_P_PASS = 0.4  # the logit of 0.6
# P-Net notices a face well above and below its cell's size, so the levels can start smaller and
# lie further apart than the original's (1 and 0.709), for half the pixels.
_FIRST_CELL = 1.25  # in sides of the smallest face
_SHRINK = 0.6
HALF_A_LEVEL = _SHRINK**-0.5
_SMALLEST_LEVEL = 8  # less than a cell, for faces that fill the frame
_MARGIN = 2
_TILE = 256  # P-Net's activations for a larger piece fall out of the CPU's cache


def has_room(photo: Photo, face_side: float) -> bool:
    """Whether a pyramid for faces from this size would have any level."""
    return next(_steps(photo, face_side), None) is not None


def _steps(photo: Photo, min_face: float) -> Iterator[float]:
    """For each level, the photo's pixels that one of its own spans."""
    step = min_face * _FIRST_CELL / _CELL
    while min(photo.width, photo.height) / step >= _SMALLEST_LEVEL:
        yield step
        step /= _SHRINK


class Pyramid:
    def __init__(self, photo: Photo, min_face: float) -> None:
        steps = list(_steps(photo, min_face))
        sizes = [(round(photo.width / step), round(photo.height / step)) for step in steps]
        corners, canvas_size = _pack(sizes)
        canvas = Image.new("RGB", canvas_size, PADDING)
        for step, size, corner in zip(steps, sizes, corners, strict=True):
            canvas.paste(photo.sample(0, step, size), corner)
        self._canvas, self._steps = np.asarray(canvas), np.array(steps)
        self._corners = np.array([complex(*corner) for corner in corners])
        self._sizes = np.array([complex(*size) for size in sizes])

    def propose(self, pnet: Session, quarters: int) -> Proposals:
        """Likely faces that are turned clockwise by this many quarters."""
        direction = 1j**quarters
        turned = np.rot90(self._canvas, quarters) if quarters else self._canvas
        cells, found = (
            np.concatenate(each, -1) for each in zip(*_peaks(pnet, turned), strict=True)
        )
        order = np.argsort(-found[0], kind="stable")
        on_canvas = (cells[order] - _middle(turned)) * direction + _middle(self._canvas)
        on_level = on_canvas[:, None] - self._corners
        beyond = self._sizes - on_level
        inside = (on_level.real > 0) & (on_level.imag > 0) & (beyond.real > 0) & (beyond.imag > 0)
        which, level = np.nonzero(inside)
        logits, x1, y1, x2, y2 = found[:, order[which]]
        # The offsets are in sides of a window that lacks the cell's first row and column.
        side = _CELL - 1
        shifts = ((x1 + x2 + 1j * (y1 + y2)) * side + (1 + 1j)) * (direction / 2)
        sides, steps = side * (1 + np.maximum(x2 - x1, y2 - y1)), self._steps[level]
        return Proposals((on_level[which, level] + shifts) * steps, sides * steps, logits)


def _middle(canvas: NDArray[np.uint8]) -> complex:
    return complex(canvas.shape[1], canvas.shape[0]) / 2


def _peaks(
    pnet: Session, canvas: NDArray[np.uint8]
) -> Iterator[tuple[NDArray[np.complex128], NDArray[np.float32]]]:
    """For each tile, the centres of the cells that beat their neighbours, and P-Net's outputs."""
    for down in _spans(canvas.shape[0]):
        for across in _spans(canvas.shape[1]):
            tile = np.ascontiguousarray(canvas[None, down, across])
            found, nearby = pnet.run(["found", "nearby"], {"pixels": tile})
            rows, columns = np.nonzero(found[0, 0] >= np.maximum(nearby[0, 0], _P_PASS))
            first = complex(across.start + _CELL / 2, down.start + _CELL / 2)
            yield first + 2 * columns + 2j * rows, found[0][:, rows, columns]


def _spans(length: int) -> Iterator[slice]:
    """Near-equal pieces that overlap just enough for every cell to lie within one."""
    overlap = _CELL - 2
    stride = 2 * math.ceil((length - overlap) / math.ceil((length - overlap) / _TILE) / 2)
    return (slice(at, at + stride + overlap) for at in range(0, length - overlap, stride))


def _pack(sizes: list[tuple[int, int]]) -> tuple[list[tuple[int, int]], tuple[int, int]]:
    """Corners for shrinking rectangles, each in the first gap that holds it; and their extent."""
    padded = [(w + w % 2 + _MARGIN, h + h % 2 + _MARGIN) for w, h in sizes]
    width = max(_CELL, *(w for w, _ in padded[:1]), sum(w for w, _ in padded[1:3]))
    gaps: list[tuple[int, int, int, int]] = []
    corners, bottom = [], 0
    for w, h in padded:
        gap = next((gap for gap in gaps if gap[2] >= w and gap[3] >= h), None)
        if gap:
            gaps.remove(gap)
        else:
            gap, bottom = (0, bottom, width, h), bottom + h
        x, y, gap_width, gap_height = gap
        corners.append((x + _MARGIN, y + _MARGIN))
        gaps += [(x + w, y, gap_width - w, h), (x, y + h, gap_width, gap_height - h)]
    return corners, (width + _MARGIN, max(_CELL, bottom + _MARGIN))
