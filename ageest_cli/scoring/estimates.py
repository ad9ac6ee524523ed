"""From a model's outputs to the predicted columns, for `predict` and `eval` alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ageest_cli.schema import DEFAULT_LEVEL, MAX_AGE, Header
from ageest_cli.scoring.calibration import CalibratedAges
from ageest_cli.scoring.groups import GROUP_NAMES, group_of_age

_CHUNK = 2048  # faces calibrated at once, which bounds memory
_YEAR_IN_GROUP = np.eye(len(GROUP_NAMES))[group_of_age(np.arange(MAX_AGE + 1))]


def estimate_columns(
    header: Header,
    ages: ArrayLike,
    probabilities: ArrayLike,
    *,
    level: float = DEFAULT_LEVEL,
    over: Sequence[int] | None = (),
) -> dict[str, Any]:
    """The predicted columns of a batch of faces: float64 arrays, and lists of text."""
    ages, probabilities = np.asarray(ages, np.float64), np.asarray(probabilities)
    over = list(over or ())
    bounds, chances = np.empty((len(ages), 2)), np.empty((len(ages), len(over)))
    for start in range(0, len(ages), _CHUNK):
        rows = slice(start, start + _CHUNK)
        calibrated = CalibratedAges(header.calibration, ages[rows], probabilities[rows])
        bounds[rows] = calibrated.quantiles(((1 - level) / 2, (1 + level) / 2))
        if over:
            chances[rows] = calibrated.at_least(over).round(4)
    low, high = np.minimum(np.maximum(bounds, 0), MAX_AGE).round(2).T
    ages = np.maximum(ages, 0).round(2)
    # A classifier's answer is its likeliest group, which need not hold its expected age.
    classifies = header.architecture.head == "groups"
    groups = (probabilities @ _YEAR_IN_GROUP).argmax(axis=1) if classifies else group_of_age(ages)
    return {
        "predicted_age": ages,
        "predicted_low": np.minimum(low, ages),
        "predicted_high": np.maximum(high, ages),
        "predicted_group": [GROUP_NAMES[group] for group in groups.tolist()],
        **{f"p_over_{age}": chances[:, index] for index, age in enumerate(over)},
        "model": [header.name] * len(ages),
    }
