"""A table of predictions as the arrays that are scored, and as the parts that `--by` names."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from ageest_cli.errors import UsageError, UserError
from ageest_cli.manifest.columns import (
    DTYPES,
    IS_LABELLED,
    LABEL_HIGH,
    LABEL_LOW,
    PERSON,
    with_known_columns,
)
from ageest_cli.scoring.groups import GROUP_NAMES, group_of_age, group_of_label
from ageest_cli.scoring.metrics import Outcomes
from ageest_cli.scoring.samples import Indices

MAX_VALUES = 1000  # of one `--by` column
_MAX_NUMBERS = 120  # a column with more different numbers than ages have is cut into fifths
_BAND_STARTS = (0, 4, 8, 13, 18, 25, 35, 45, 55, 70)
BAND_NAMES = (*(f"{a}-{b - 1}" for a, b in pairwise(_BAND_STARTS)), f"{_BAND_STARTS[-1]}+")
_BANDED = {"age_band": (LABEL_LOW + LABEL_HIGH) / 2, "predicted_band": pl.col("predicted_age")}
_EVAL_COLUMNS = {"official": pl.Boolean, "eval_method": pl.String, "eval_history": pl.String}


def scored_rows(predictions: pl.DataFrame, name: str = "The input") -> pl.DataFrame:
    """The rows with both a label and an estimate, with every column that scoring reads."""
    table = with_known_columns(predictions.lazy()).with_columns(
        pl.lit(None, dtype).alias(column)
        for column, dtype in _EVAL_COLUMNS.items()
        if predictions.schema.get(column) != dtype
    )
    known = (LABEL_LOW + LABEL_HIGH + pl.col("predicted_age")).is_finite()
    rows = table.filter(IS_LABELLED & known).collect()
    if rows.is_empty():
        raise UserError(
            f"{name} has no row with both a label and a predicted_age; "
            "make predictions with `ageest eval --predictions FILE`."
        )
    return rows


def outcomes_of(rows: pl.DataFrame) -> Outcomes:
    """`rows` come from `scored_rows`. A photo without a subject counts as a person of its own."""
    photo = pl.coalesce("photo_hash", "path", pl.int_range(pl.len()).cast(pl.String))
    person = pl.coalesce(PERSON, photo)
    named_group = pl.col("predicted_group").replace_strict(
        GROUP_NAMES, range(len(GROUP_NAMES)), default=-1
    )
    columns = rows.select(
        "predicted_low",
        "predicted_high",
        low=LABEL_LOW,
        high=LABEL_HIGH,
        predicted="predicted_age",
        predicted_group=named_group.fill_null(-1),
        official=pl.col("official").fill_null(True),
        people=person.rank("dense").cast(pl.Int64) - 1,
        folds=pl.struct("fold").rank("dense").cast(pl.Int64) - 1,
    )
    arrays = {column.name: column.to_numpy() for column in columns}
    group = np.where(arrays.pop("official"), group_of_label(arrays["low"], arrays["high"]), -1)
    named = arrays.pop("predicted_group")
    predicted_group = np.where(named >= 0, named, group_of_age(arrays["predicted"]))
    return Outcomes(group=group, predicted_group=predicted_group, **arrays)


def check_by(table: pl.LazyFrame, by: Sequence[str]) -> None:
    """Refuse, before any work, a `--by` column that won't serve once this table is scored."""
    schema = table.collect_schema()
    columns = {**schema, **DTYPES}
    usable = [name for name, kind in columns.items() if not (kind.is_nested() or kind == pl.Binary)]
    for column in by:
        if column not in (*usable, *_BANDED):
            raise UsageError(
                f"--by {column} names no column of text or numbers; "
                f"choose from {', '.join([*_BANDED, *usable])}."
            )
        if column in schema and not schema[column].is_numeric():
            count = table.select(pl.col(column).drop_nulls().n_unique()).collect().item()
            if count > MAX_VALUES:
                raise UsageError(
                    f"--by {column} has {count:,} values, and the limit is {MAX_VALUES:,}; "
                    "add a column with fewer."
                )


def parts_by(rows: pl.DataFrame, column: str) -> tuple[Indices, list[str | None]]:
    """Each row's index into the column's values, and those values as text, or None for nulls."""
    if column not in rows:
        ages = rows.select(_BANDED[column]).to_series().to_numpy()
        return np.searchsorted(_BAND_STARTS[1:], ages, side="right"), [*BAND_NAMES]
    values = rows[column].fill_nan(None) if rows[column].dtype.is_float() else rows[column]
    distinct = values.drop_nulls().unique().sort()
    if values.dtype.is_numeric() and len(distinct) > _MAX_NUMBERS:
        numbers = values.cast(pl.Float64).to_numpy()
        edges = np.unique(np.nanquantile(numbers, np.linspace(0, 1, 6), method="nearest"))
        names = [f"{start:g} to {end:g}" for start, end in pairwise(edges)]
        cells = np.searchsorted(edges[1:-1], numbers, side="right")
        return np.where(np.isnan(numbers), len(names), cells), [*names, None]
    names = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in distinct]
    index = {value: cell for cell, value in enumerate([*distinct, None])}
    return np.array([index[value] for value in values]), [*names, None]
