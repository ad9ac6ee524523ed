"""The scores of a table of predictions, and the paired difference between two such tables."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from ageest_cli.manifest.columns import (
    IS_LABELLED,
    LABEL_HIGH,
    LABEL_LOW,
    PERSON,
    with_known_columns,
)
from ageest_cli.reports.predictions import check_by, outcomes_of, parts_by, scored_rows
from ageest_cli.reports.score_tables import score_tables
from ageest_cli.schema import Status
from ageest_cli.scoring.metrics import overall_scores, paired_scores, scores_by
from ageest_cli.scoring.samples import Samples
from ageest_cli.scoring.thresholds import DEFAULT_MAX_PASS_RATE, threshold_scores


def score_predictions(
    predictions: pl.DataFrame,
    *,
    by: Sequence[str] = (),
    threshold: int | None = None,
    max_pass_rate: float = DEFAULT_MAX_PASS_RATE,
    seed: int = 0,
) -> dict[str, Any]:
    """Every score, ready for JSON. docs/scores.md lists the keys."""
    check_by(predictions.lazy(), by)
    rows = scored_rows(predictions)
    labelled = with_known_columns(predictions).select(IS_LABELLED.sum()).item()
    outcomes = outcomes_of(rows)
    resamples = Samples.resampled(outcomes.people, seed)
    check = None
    if threshold is not None:
        check = threshold_scores(outcomes, resamples, threshold, max_pass_rate)
    return {
        "method": " ".join(rows["eval_method"].drop_nulls().unique(maintain_order=True)) or None,
        "subjects": rows.select(PERSON.drop_nulls().n_unique()).item(),
        "whole_photo": int((rows["status"] == Status.NO_FACE).sum()),
        "without_estimate": labelled - len(rows),
        **overall_scores(outcomes, resamples),
        "by": {name: scores_by(outcomes, resamples, *parts_by(rows, name)) for name in by},
        "threshold": check,
    }


def format_scores(scores: dict[str, Any]) -> str:
    """The scores as text for a terminal, without a final line end."""
    return "\n\n".join(table.text() for table in score_tables(scores))


def compare_predictions(
    first: pl.DataFrame, second: pl.DataFrame, *, seed: int = 0
) -> dict[str, Any] | None:
    """Each score on the faces that both runs scored, and the first less the second.

    None if they have no face in common.
    """
    pair = paired_rows(first, second)
    if pair[0].is_empty():
        return None
    ours, theirs = map(outcomes_of, pair)
    return paired_scores(ours, theirs, Samples.resampled(ours.people, seed))


def paired_rows(first: pl.DataFrame, second: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows of each run that have the same photo and label in the other, in one order."""
    first, second = scored_rows(first), scored_rows(second)
    hashed = not (first["photo_hash"].has_nulls() or second["photo_hash"].has_nulls())
    key = ["photo", "label_low", "label_high"]
    ours, theirs = (
        rows.select(LABEL_LOW, LABEL_HIGH, photo="photo_hash" if hashed else "path")
        .with_columns(copy=pl.int_range(pl.len()).over(key))  # a set may hold one photo twice
        .with_row_index()
        for rows in (first, second)
    )
    pairs = ours.join(theirs, on=[*key, "copy"], maintain_order="left")
    return first[pairs["index"]], second[pairs["index_right"]]
