"""The scores of predicted ages, intervals and groups against labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ageest_cli.scoring.groups import GROUP_NAMES
from ageest_cli.scoring.samples import (
    Floats,
    Indices,
    Samples,
    mean_and_sd,
    number,
    ratio,
    with_interval,
)

CS_YEARS = 5
_CS_CURVE_YEARS = np.arange(21)
_GROUPS = len(GROUP_NAMES)


@dataclass(frozen=True)
class Outcomes:
    """Labels and predictions, an entry a face. People and folds are numbered from 0."""

    low: Floats
    high: Floats
    group: Indices  # -1 where the label stays out of the group scores
    predicted: Floats
    predicted_low: Floats  # NaN where there is no interval
    predicted_high: Floats
    predicted_group: Indices
    people: Indices
    folds: Indices

    @cached_property
    def error(self) -> Floats:
        """Years above the label, or below it if negative; for a range, from its nearer end."""
        # Rounded so that 30.1 - 25.1 is within five years.
        return (self.predicted - self.predicted.clip(self.low, self.high)).round(9)

    @cached_property
    def groups_off(self) -> Floats:
        return np.where(self.group >= 0, np.abs(self.predicted_group - self.group), np.nan)

    @cached_property
    def right(self) -> NDArray[np.bool_]:
        """In the right group where the label is a group; otherwise within five years."""
        by_group = (self.low < self.high) & (self.group >= 0)
        return np.where(by_group, self.groups_off == 0, np.abs(self.error) <= CS_YEARS)


def overall_scores(outcomes: Outcomes, resamples: Samples) -> dict[str, Any]:
    error = np.abs(outcomes.error)
    return {
        "n": len(error),
        "n_ranges": int((outcomes.low < outcomes.high).sum()),
        "folds": int(outcomes.folds.max()) + 1,
        **_with_intervals(_age_measures(outcomes, resamples)),
        **mean_and_sd("mae_fold", Samples(outcomes.folds).mean(error)),
        **mean_and_sd("mae_subject", Samples(outcomes.people).mean(error)),
        "cs_curve": [number((error <= years).mean()) for years in _CS_CURVE_YEARS],
        "groups": _group_scores(outcomes, resamples) if (outcomes.group >= 0).any() else None,
    }


def scores_by(
    outcomes: Outcomes, resamples: Samples, cells: Indices, values: list[str | None]
) -> list[dict[str, Any]]:
    """The scores for each value; `cells` holds each face's index into `values`."""
    size, error = len(values), np.abs(outcomes.error)
    measures = _age_measures(outcomes, resamples, cells, size)
    measures["error_ratio"] = ratio(
        resamples.total(error, cells, size), resamples.total(_usual_error(outcomes), cells, size)
    )
    counts = np.bincount(cells, minlength=size).tolist()
    return [
        {"value": value, "n": counts[cell], **_with_intervals(measures, cell)}
        for cell, value in enumerate(values)
        if counts[cell]
    ]


def paired_scores(first: Outcomes, second: Outcomes, resamples: Samples) -> dict[str, Any]:
    """Two runs on the same faces in the same order: each score, and the first less the second."""
    ours, theirs = (
        _age_measures(run, resamples) | _group_measures(run, resamples) for run in (first, second)
    )
    return {
        "n": len(first.low),
        "only_first_right": int((first.right & ~second.right).sum()),
        "only_second_right": int((second.right & ~first.right).sum()),
        **{
            name: {
                "first": number(ours[name][0, 0]),
                "second": number(theirs[name][0, 0]),
                **_with_intervals({"difference": ours[name] - theirs[name]}),
            }
            for name in ours
        },
    }


def _age_measures(
    outcomes: Outcomes, samples: Samples, cells: Indices | int = 0, size: int = 1
) -> dict[str, Floats]:
    width = outcomes.predicted_high - outcomes.predicted_low
    covered = (outcomes.predicted_low <= outcomes.high) & (outcomes.low <= outcomes.predicted_high)
    per_face = {
        "mae": np.abs(outcomes.error),
        "bias": outcomes.error,
        "cs5": np.abs(outcomes.error) <= CS_YEARS,
        "coverage": np.where(np.isnan(width), np.nan, covered),
        "width": width,
    }
    return {name: samples.mean(values, cells, size) for name, values in per_face.items()}


def _group_measures(outcomes: Outcomes, samples: Samples) -> dict[str, Floats]:
    scored, classes = outcomes.group >= 0, outcomes.group.clip(0)
    faces = samples.total(scored, classes, _GROUPS)
    measures = {}
    for name, allowed in (("accuracy", 0), ("one_off", 1)):
        hits = samples.total(outcomes.groups_off <= allowed, classes, _GROUPS)
        measures[name] = ratio(hits.sum(axis=1), faces.sum(axis=1))[:, None]
        summed_rates = np.nansum(ratio(hits, faces), axis=1)
        measures[f"class_{name}"] = ratio(summed_rates, (faces > 0).sum(axis=1))[:, None]
    return measures


def _group_scores(outcomes: Outcomes, resamples: Samples) -> dict[str, Any]:
    scored = outcomes.group >= 0
    pairs = outcomes.group[scored] * _GROUPS + outcomes.predicted_group[scored]
    scores = {"n": len(pairs), **_with_intervals(_group_measures(outcomes, resamples))}
    for name, by_fold in _group_measures(outcomes, Samples(outcomes.folds)).items():
        scores |= mean_and_sd(f"{name}_fold", by_fold)
    confusion = np.bincount(pairs, minlength=_GROUPS**2).reshape(_GROUPS, _GROUPS)
    return scores | {"names": list(GROUP_NAMES), "confusion": confusion.tolist()}


def _usual_error(outcomes: Outcomes) -> Floats:
    """For each face, the MAE of all faces of its age: by year under 5, then in steps of five.

    Each range is an age of its own, since the distance to a range is smaller than to a year.
    """
    step = np.where(outcomes.low < 5, np.floor(outcomes.low), outcomes.low // 5 * 5)
    start = np.where(outcomes.low < outcomes.high, outcomes.low, step)
    ages = np.unique(start + 1j * (outcomes.high - outcomes.low), return_inverse=True)[1]
    return Samples(ages).mean(np.abs(outcomes.error))[ages, 0]


def _with_intervals(measures: dict[str, Floats], cell: int = 0) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    for name, resampled in measures.items():
        scores |= with_interval(name, resampled[:, cell])
    return scores
