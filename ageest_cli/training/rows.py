"""The rows of a manifest that can be learned from or scored, with their crops."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from ageest_cli.errors import UserError
from ageest_cli.manifest.columns import IS_LABELLED, collect_columns, with_known_columns
from ageest_cli.manifest.crops import with_crops
from ageest_cli.schema import Split, Status

IS_TEST = pl.col("split").eq_missing(Split.TEST.value)
IS_VALIDATION = pl.col("split").eq_missing(Split.VALIDATION.value)
# Where no face was found the crop is the whole photo: it can be scored, but teaches nothing.
IS_TRAINABLE = pl.col("status").eq_missing(Status.OK.value)


@dataclass(frozen=True)
class Rows:
    table: pl.LazyFrame

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The table in memory, less its crops."""
        return self.table.drop("crop").collect(engine="streaming")

    @cached_property
    def pictures_key(self) -> str:
        """Changes when the faces or their order do."""
        return digest(collect_columns(self.frame, "path", "photo_hash", "crop_transform", "box"))


def without_test_rows(table: pl.LazyFrame) -> pl.LazyFrame:
    table = with_known_columns(table, "split")
    if table.select(IS_TEST.all()).collect().item():
        raise UserError("The manifest has only test rows, which are kept for `eval`; pass others.")
    return table.filter(~IS_TEST)


def labelled_rows(table: pl.LazyFrame, threads: int | None, note: Callable[[str], None]) -> Rows:
    """The labelled rows that have a crop, or can be given one. The others are counted."""
    table = with_known_columns(table, "age", "age_min", "age_max")
    total, labelled = table.select(pl.len(), IS_LABELLED.sum()).collect().row(0)
    if not labelled:
        raise UserError("The manifest has no rows with an age; make one with `ageest ingest`.")
    if labelled < total:
        note(f"Left out {total - labelled:,} rows without an age.")
    table = with_crops(table.filter(IS_LABELLED), threads=threads)
    has_crop = pl.col("crop_transform").is_not_null()
    lost = table.filter(~has_crop).select("path", "error").collect(engine="streaming")
    if len(lost):
        first = f"the first is {lost['path'][0]}: {lost['error'][0]}"
        if len(lost) == labelled:
            raise UserError(f"None of the manifest's photos can be read; {first}")
        note(f"Left out {len(lost):,} rows whose photo can't be read; {first}")
    return Rows(table.filter(has_crop))


def digest(*parts: object) -> str:
    """A short key for tables and for anything with a stable repr."""
    key = hashlib.sha256()
    for part in parts:
        text = part.write_ndjson() if isinstance(part, pl.DataFrame) else repr(part)
        key.update(text.encode())
    return key.hexdigest()[:24]
