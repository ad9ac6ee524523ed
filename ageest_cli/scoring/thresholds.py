"""Error rates of an age check that passes whoever is estimated at a challenge age or more."""

import math
from typing import Any

import numpy as np

from ageest_cli.schema import MAX_AGE
from ageest_cli.scoring.metrics import Outcomes
from ageest_cli.scoring.samples import Floats, Samples, number, ratio, with_interval

DEFAULT_MAX_PASS_RATE = 0.01
_USUAL_MARGIN = 7  # Challenge 25, for a threshold of 18
_LISTED_MARGIN = 12
_CHALLENGE_25 = 25
_YEARS = MAX_AGE + 1
_Z = 1.959964  # of a 95% interval


def threshold_scores(
    outcomes: Outcomes, resamples: Samples, threshold: int, max_pass_rate: float
) -> dict[str, Any]:
    """Minors passed and adults stopped at each challenge age, in all and by year of age."""
    minor, adult = outcomes.high < threshold, outcomes.low >= threshold
    estimate = outcomes.predicted.clip(0, MAX_AGE).astype(np.intp)
    minors, adults = (resamples.total(who, estimate, _YEARS) for who in (minor, adult))
    rates = {
        age: {
            "challenge": age,
            **_rate("minors_passed", minors[:, age:].sum(axis=1), minors.sum(axis=1)),
            **_rate("adults_stopped", adults[:, :age].sum(axis=1), adults.sum(axis=1)),
        }
        for age in range(threshold, _YEARS)
    }
    measured = list(rates.values()) if minor.any() else []
    lowest = next((r["challenge"] for r in measured if r["minors_passed"] <= max_pass_rate), None)
    surely = next(
        (r["challenge"] for r in measured if r["minors_passed_ci"][1] <= max_pass_rate), None
    )
    main = {threshold, threshold + _USUAL_MARGIN, _CHALLENGE_25, lowest}
    listed = {*main, surely, *range(threshold, threshold + _LISTED_MARGIN + 1)}
    return {
        "age": threshold,
        "minors": int(minor.sum()),
        "adults": int(adult.sum()),
        "undecided": int((~minor & ~adult).sum()),
        "max_pass_rate": max_pass_rate,
        "lowest_challenge": lowest,
        "lowest_challenge_confident": surely,
        "challenges": [
            rate | {"main": age in main, "by_age": _by_year(outcomes, resamples, threshold, age)}
            for age, rate in rates.items()
            if age in listed
        ],
    }


def _by_year(
    outcomes: Outcomes, resamples: Samples, threshold: int, challenge: int
) -> list[dict[str, Any]]:
    """For each year of exact age, the share wrongly passed (minors) or stopped (adults)."""
    exact, year = outcomes.low == outcomes.high, outcomes.low.clip(0, MAX_AGE).astype(np.intp)
    wrong = (outcomes.predicted >= challenge) == (year < threshold)
    faces, wrongs = (resamples.total(which, year, _YEARS) for which in (exact, exact & wrong))
    return [
        {"age": age, "n": int(faces[0, age]), **_rate("wrong", wrongs[:, age], faces[:, age])}
        for age in np.flatnonzero(faces[0]).tolist()
    ]


def _rate(name: str, events: Floats, faces: Floats) -> dict[str, Any]:
    """A share. Its interval includes Wilson's, since resampling gives 0 in 10 no width at all."""
    rate: dict[str, Any] = with_interval(name, ratio(events, faces))
    if count := faces[0]:
        centre = (events[0] + _Z**2 / 2) / (count + _Z**2)
        half = _Z * math.sqrt(events[0] * (1 - events[0] / count) + _Z**2 / 4) / (count + _Z**2)
        ends = [centre - half, centre + half, *(rate[f"{name}_ci"] or ())]
        rate[f"{name}_ci"] = [number(min(ends)), number(max(ends))]
    return rate
