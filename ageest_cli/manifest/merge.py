"""Joining manifests, and selecting their rows by age."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ageest_cli.errors import UsageError
from ageest_cli.manifest.columns import LABEL_HIGH, LABEL_LOW, with_known_columns
from ageest_cli.manifest.read import read_manifests


def merge(sources: Sequence[Path], min_age: float | None, max_age: float | None) -> pl.LazyFrame:
    """One table. With a limit on age, only the rows whose whole label lies within the limits."""
    table = read_manifests(sources)
    if min_age is None and max_age is None:
        return table
    low, high = min_age or 0, float("inf") if max_age is None else max_age
    if low > high:
        raise UsageError("--min-age is above --max-age; swap them.")
    labelled = with_known_columns(table, "age", "age_min", "age_max")
    within = LABEL_LOW.ge(low) & LABEL_HIGH.le(high)
    return labelled.filter(within).select(table.collect_schema().names())
