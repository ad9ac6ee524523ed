"""Bringing a table that another tool wrote back to the manifest's types, and checking its rows."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ageest_cli.errors import UserError
from ageest_cli.manifest.columns import ALL_DTYPES, with_known_columns
from ageest_cli.schema import OLDEST_PERSON, Split, Status
from ageest_cli.streams import utf8_path

_LENGTHS = {"box": 4, "landmarks": 10, "crop_transform": 6}
_IS_ANCHORED = r"^([/\\]|[A-Za-z]:[/\\]|-$)"  # absolute, or a photo from standard input
_DETECT_AGAIN = "drop `crop` and `box`, and run `ageest detect-align` again"
# What is wrong with a row, by the test that finds it.
_FAULTS = {
    f"has an age outside 0 to {OLDEST_PERSON}; mend or drop that row": pl.any_horizontal(
        ~pl.col("age", "age_min", "age_max").is_between(0, OLDEST_PERSON)
    ),
    "has `age_min` above `age_max`; swap them": pl.col("age_min") > pl.col("age_max"),
    "has a `split` other than train, validation or test; rename it": ~pl.col("split").is_in(
        [split.value for split in Split]
    ),
    f"has a crop without its `box` or `crop_transform`; {_DETECT_AGAIN}": (
        pl.col("crop").is_not_null() & pl.any_horizontal(pl.col("box", "crop_transform").is_null())
    ),
} | {
    f"doesn't have {length} numbers in `{name}`; {_DETECT_AGAIN}": (
        pl.col(name).list.eval(pl.element().is_finite()).list.sum() != length
    )
    | (pl.col(name).list.len() != length)
    for name, length in _LENGTHS.items()
}


def conform(table: pl.LazyFrame, name: str, folder: Path) -> pl.LazyFrame:
    """`table` with standard types, null for every missing value, and paths resolved in `folder`."""
    schema = table.collect_schema()
    if "path" not in schema and "predicted_age" not in schema:
        raise UserError(f"{name} has no `path` column; make a manifest with `ageest ingest`.")
    for own in _namesakes(table):
        if f"source_{own}" in schema:
            raise UserError(f"{name} has a `{own}` column, which ageest replaces; rename it.")
        table = table.rename({own: f"source_{own}"})
    schema = table.collect_schema()
    table = table.with_columns(
        _cast(table, column, name) for column in schema if column in ALL_DTYPES
    )
    if "path" in schema:
        path = pl.col("path")
        resolved = pl.lit(f"{utf8_path(folder)}/") + path.str.strip_prefix("./")
        table = table.with_columns(
            pl.when(path.str.contains(_IS_ANCHORED)).then(path).otherwise(resolved)
        )
    if "split" in schema:
        table = table.with_columns(pl.col("split").str.strip_chars().str.to_lowercase())
    return table


def _namesakes(table: pl.LazyFrame) -> Iterator[str]:
    """The user's own columns that have the name of one of ageest's: a camera's `model`, say."""
    schema = table.collect_schema()
    if "model" in schema and "predicted_age" not in schema:
        yield "model"
    if "status" in schema and "box" not in schema:
        values = table.select(pl.col("status").unique()).collect().to_series()
        if any(value not in (None, "", *Status) for value in values.to_list()):
            yield "status"


def check_rows(table: pl.LazyFrame, name: str) -> None:
    """Decode all of a conformed table, and raise for a faulty row."""
    read = 0
    for rows in table.collect_batches(chunk_size=2048):
        firsts = with_known_columns(rows).select(
            test.arg_true().first().alias(fault) for fault, test in _FAULTS.items()
        )
        for fault, row in firsts.row(0, named=True).items():
            if row is not None:
                raise UserError(f"Row {read + row + 1:,} of {name} {fault}.")
        read += len(rows)
    if read != table.select(pl.len()).collect().item():
        raise UserError(f"{name} is damaged; copy it again, or make it anew.")


def _cast(table: pl.LazyFrame, column: str, name: str) -> pl.Expr:
    found, wanted = table.collect_schema()[column], ALL_DTYPES[column]
    value = pl.col(column).fill_nan(None) if found.is_float() else pl.col(column)
    if found == wanted:
        return value.replace("", None) if wanted == pl.String else value
    if not table.select(value.count()).collect().item():  # tools guess an empty column's type
        return pl.lit(None, wanted).alias(column)
    is_text = found in (pl.String, pl.Categorical, pl.Enum)
    if is_text:
        value = value.cast(pl.String).replace("", None)
    if found.is_float() and wanted == pl.String:  # pandas holds 7 as 7.0 beside a missing value
        return value.cast(pl.String).str.strip_suffix(".0")
    if wanted.is_nested():
        convertible = isinstance(found, pl.List | pl.Array) and found.inner.is_numeric()
    else:
        convertible = wanted != pl.Binary and (is_text or found.is_numeric())
    cast = value.cast(wanted, strict=False)
    lost = cast.count() < value.count()
    if found.is_float() and wanted.is_integer():
        lost |= (cast != value).any()
    if not convertible or table.select(lost).collect().item():
        raise UserError(
            f"{name} has values in `{column}` that aren't {wanted}; rename or convert that "
            "column, or save the labels as CSV and read them with `ageest ingest`."
        )
    return cast.fill_nan(None) if wanted.is_float() else cast
