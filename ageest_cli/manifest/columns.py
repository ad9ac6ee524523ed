"""The manifest's columns as polars types and expressions."""

from typing import TypeVar

import polars as pl

from ageest_cli.schema import COLUMNS, Split
from ageest_cli.sharding import SHARD_COLUMNS

Table = TypeVar("Table", pl.DataFrame, pl.LazyFrame)

_POLARS_TYPES: dict[type, pl.DataType] = {
    str: pl.String(),
    float: pl.Float64(),
    int: pl.Int64(),
    bytes: pl.Binary(),
    list: pl.List(pl.Float64),
}
DTYPES = {name: _POLARS_TYPES[kind] for name, kind in COLUMNS.items()}
# With the columns that only `make-folds` and `--shard` add.
ALL_DTYPES = DTYPES | {"fingerprint": pl.Binary()} | dict.fromkeys(SHARD_COLUMNS, pl.Int64())
# The arguments of `faces.align.frame_from_crop`, in order.
CROP_COLUMNS = ("crop", "crop_transform", "box", "landmarks")
# Left out of predictions and of text.
PICTURE_COLUMNS = ("crop", "crop_transform", "fingerprint")
# What one model's run adds, and so must not be carried into another's.
_OF_A_RUN = "^(predicted_(age|low|high|group)|p_over_[0-9]+|model|eval_method|eval_history)$"
CARRIED = pl.exclude(_OF_A_RUN, *PICTURE_COLUMNS)

# Every label as an inclusive range: an exact age is a range of one value.
LABEL_LOW = pl.coalesce("age", "age_min").alias("label_low")
LABEL_HIGH = pl.coalesce("age", "age_max").alias("label_high")
IS_LABELLED = LABEL_LOW.is_not_null() & LABEL_HIGH.is_not_null()
IS_TEST = pl.col("split").eq_missing(Split.TEST.value)
IS_VALIDATION = pl.col("split").eq_missing(Split.VALIDATION.value)
# A subject is a person within a data set. Null where the subject is unknown.
PERSON = pl.concat_str(pl.col("dataset").fill_null(""), "subject", separator="\0").alias("person")


def with_known_columns(table: Table, *names: str) -> Table:
    """Add those of `names` that are missing as nulls; with no names, every known column."""
    present = table.collect_schema()
    return table.with_columns(
        pl.lit(None, ALL_DTYPES[name]).alias(name)
        for name in names or DTYPES
        if name not in present
    )


def collect_columns(table: pl.DataFrame | pl.LazyFrame, *names: str) -> pl.DataFrame:
    """Only these known columns, in memory; a missing one is all null."""
    return with_known_columns(table.lazy(), *names).select(names).collect()
