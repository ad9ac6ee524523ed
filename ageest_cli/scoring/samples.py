"""Samples of the scored faces: folds, people, or the resamples behind a confidence interval.

Every score is built from sums over faces, so one function computes it for all samples at once.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_RESAMPLES = 2000
# More people than this are dealt into as many random lots. Lots are as independent as people
# are, so the intervals stay the same, and their cost stops growing.
_MAX_LOTS = 1000
_MIN_PEOPLE = 5
_TAIL = 0.025


@dataclass(frozen=True)
class Samples:
    """`lots` has each face's lot; `counts` says how often each sample takes each lot.

    Without `counts`, each lot is a sample.
    """

    lots: Indices
    counts: Floats | None = None

    @classmethod
    def resampled(cls, people: Indices, seed: int) -> Self:
        """Sample 0 is the faces as they are; the others draw people with replacement."""
        random = np.random.default_rng(seed)
        lots = (random.permutation(people.max() + 1) % _MAX_LOTS)[people]
        size = lots.max() + 1
        drawn = random.integers(size, size=(_RESAMPLES if size >= _MIN_PEOPLE else 0, size))
        counts = [np.ones(size), *(np.bincount(row, minlength=size) for row in drawn)]
        return cls(lots, np.array(counts))

    def total(self, values: ArrayLike, cells: Indices | int = 0, size: int = 1) -> Floats:
        """For each sample and each of `size` cells, the sum of its faces' values."""
        length = (self.lots.max() + 1) * size
        sums = np.bincount(self.lots * size + cells, np.asarray(values, np.float64), length)
        by_lot = sums.astype(np.float64).reshape(-1, size)
        return by_lot if self.counts is None else self.counts @ by_lot

    def mean(self, values: Floats, cells: Indices | int = 0, size: int = 1) -> Floats:
        """Like `total`, for the mean. A face whose value is NaN is left out."""
        known = ~np.isnan(values)
        return ratio(
            self.total(np.where(known, values, 0), cells, size), self.total(known, cells, size)
        )


def ratio(above: Floats, below: Floats) -> Floats:
    """`above / below`, and NaN where there is nothing below."""
    return above / np.where(below > 0, below, np.nan)


def number(value: float) -> float | None:
    """A score as JSON holds it."""
    return round(float(value), 6) + 0.0 if np.isfinite(value) else None


def with_interval(name: str, resampled: Floats) -> dict[str, float | list[float | None] | None]:
    """A score and its 95% interval, which is None where too few people have the score."""
    drawn = resampled[1:][np.isfinite(resampled[1:])]
    enough = len(drawn) > (1 - _TAIL) * _RESAMPLES
    interval = [number(end) for end in np.quantile(drawn, [_TAIL, 1 - _TAIL])] if enough else None
    return {name: number(resampled[0]), f"{name}_ci": interval}


def mean_and_sd(name: str, values: Floats) -> dict[str, float | None]:
    values = values[np.isfinite(values)]
    return {
        f"{name}_mean": number(values.mean()) if len(values) else None,
        f"{name}_sd": number(values.std(ddof=1)) if len(values) > 1 else None,
    }
