"""The detector's boxes. Points are complex numbers x + iy, so a product with a direction turns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

_NEAR = 0.15  # of a side
_SAME_FACE = 1.6  # a window more than this many times a face's side is about something else


class Window(NamedTuple):
    """A box in a photo whose own x axis points in `direction`, and a net's opinion of it."""

    centre: complex
    width: float
    height: float
    direction: complex
    logit: float = 0
    points: Sequence[complex] = ()

    @property
    def side(self) -> float:
        return max(self.width, self.height)

    @property
    def eye_line(self) -> complex:
        left_eye, right_eye, _, left_mouth, right_mouth = self.points
        across = right_eye - left_eye + right_mouth - left_mouth
        return across / abs(across) if across else self.direction

    @property
    def has_face_proportions(self) -> bool:
        """Real faces are tall, with the mouth well below the eyes. Phantoms in print seldom are."""
        left_eye, right_eye, _, left_mouth, right_mouth = self.points
        eyes_to_mouth = abs(left_mouth + right_mouth - left_eye - right_eye) / 2
        return eyes_to_mouth > 0.29 * self.side and self.width < 0.97 * self.height

    def turned(self, turn: complex) -> Self:
        return self._replace(direction=self.direction * turn)

    def levelled(self) -> Self:
        return self._replace(direction=self.eye_line)

    def misfit(self, other: Any) -> Any:
        """How far another `Window`, or each of some `Proposals`, is off in place and size."""
        return abs(self.centre - other.centre) + abs(self.side - other.side) / 2

    def is_near(self, other: "Window") -> bool:
        return self.misfit(other) < _NEAR * other.side

    def covers(self, other: Any) -> Any:
        """Whether another `Window`, or each of some `Proposals`, shows this face or a part."""
        offset = (other.centre - self.centre) / self.direction
        inside = (abs(offset.real) < self.width / 2) & (abs(offset.imag) < self.height / 2)
        return inside & (other.side < _SAME_FACE * self.side)


@dataclass(frozen=True)
class Proposals:
    """Many square windows, the likeliest face first."""

    centre: NDArray[np.complex128]
    side: NDArray[np.float64]
    logit: NDArray[np.float32]

    @classmethod
    def of(cls, windows: Sequence[Window]) -> Self:
        centre, side, logit = (np.array([getattr(w, f.name) for w in windows]) for f in fields(cls))
        return cls(centre, side, logit)

    def __len__(self) -> int:
        return len(self.side)

    def __getitem__(self, which: slice | NDArray[np.bool_]) -> "Proposals":
        return Proposals(self.centre[which], self.side[which], self.logit[which])

    def windows(self, direction: complex) -> list[Window]:
        squares = zip(self.centre.tolist(), self.side.tolist(), strict=True)
        return [Window(centre, side, side, direction) for centre, side in squares]
