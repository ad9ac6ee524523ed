"""Adience's eight age groups."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ageest_cli.schema import MAX_AGE

GROUP_NAMES = ("0-2", "4-6", "8-13", "15-20", "25-32", "38-43", "48-53", "60+")
GROUP_RANGES = ((0, 2), (4, 6), (8, 13), (15, 20), (25, 32), (38, 43), (48, 53), (60, MAX_AGE))
_YOUNGEST, _OLDEST = np.array(GROUP_RANGES).T
_MIDDLES_OF_GAPS = (_OLDEST[:-1] + _YOUNGEST[1:]) / 2


def group_of_age(age: ArrayLike) -> NDArray[np.intp]:
    """The index of the nearest group; a tie goes to the younger."""
    return np.searchsorted(_MIDDLES_OF_GAPS, np.asarray(age), side="left")


def group_of_label(low: ArrayLike, high: ArrayLike) -> NDArray[np.intp]:
    """The group of each label, or -1 for a range that reaches into more than one."""
    group = group_of_age(low)
    return np.where(group == group_of_age(high), group, -1)
