"""Joining manifests, and selecting their rows by age."""

import math
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ageest_cli.errors import UsageError, UserError
from ageest_cli.manifest.columns import LABEL_HIGH, LABEL_LOW, with_known_columns
from ageest_cli.manifest.read import concatenate, count_rows, read_each
from ageest_cli.manifest.shards import is_shard, join_shards
from ageest_cli.manifest.text_output import is_text_output, read_text_output
from ageest_cli.streams import STANDARD_STREAM


def merge(sources: Sequence[Path], *, partial: bool = False) -> pl.LazyFrame:
    """Manifests one after another, or the shards of a job in that job's order."""
    sources = sources or [STANDARD_STREAM]
    parquet = iter(read_each([source for source in sources if not is_text_output(source)]))
    tables = [
        read_text_output(source) if is_text_output(source) else next(parquet) for source in sources
    ]
    if any(map(is_shard, tables)):
        return join_shards(tables, sources, partial)
    return concatenate(tables, sources)


def select_ages(table: pl.LazyFrame, min_age: float | None, max_age: float | None) -> pl.LazyFrame:
    """With a limit, only the rows whose whole label lies within the limits."""
    if min_age is None and max_age is None:
        return table
    low, high = min_age or 0, math.inf if max_age is None else max_age
    if low > high:
        raise UsageError("--min-age is above --max-age; swap them.")
    labelled = with_known_columns(table, "age", "age_min", "age_max")
    within = labelled.filter(LABEL_LOW.ge(low), LABEL_HIGH.le(high))
    if not count_rows(within):
        raise UserError(
            f"No row has a label from {low:g} to {high:g} years; `ageest show` lists the ages."
        )
    return within.select(table.collect_schema().names())
