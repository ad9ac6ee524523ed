"""The manifest's columns as polars types and expressions."""

import polars as pl

from ageest_cli.schema import COLUMNS

_POLARS_TYPES: dict[type, pl.DataType] = {
    str: pl.String(),
    float: pl.Float64(),
    int: pl.Int64(),
    bytes: pl.Binary(),
    list: pl.List(pl.Float64),
}
DTYPES = {name: _POLARS_TYPES[kind] for name, kind in COLUMNS.items()}
# The arguments of `faces.align.frame_from_crop`, in order.
CROP_COLUMNS = ("crop", "crop_transform", "box", "landmarks")

# Every label as an inclusive range: an exact age is a range of one value.
LABEL_LOW = pl.coalesce("age", "age_min").alias("label_low")
LABEL_HIGH = pl.coalesce("age", "age_max").alias("label_high")
IS_LABELLED = LABEL_LOW.is_not_null() & LABEL_HIGH.is_not_null()


def with_known_columns(table: pl.LazyFrame, *names: str) -> pl.LazyFrame:
    """Add those of `names` that are missing as nulls; with no names, every known column."""
    present = table.collect_schema()
    return table.with_columns(
        pl.lit(None, DTYPES[name]).alias(name) for name in names or DTYPES if name not in present
    )
