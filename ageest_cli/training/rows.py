"""The rows of a manifest that can be learned from or scored, with their crops."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ageest_cli.errors import UserError
from ageest_cli.faces.align import frame_from_crop
from ageest_cli.inference.parallel import map_in_order
from ageest_cli.manifest.columns import (
    CROP_COLUMNS,
    IS_LABELLED,
    IS_TEST,
    collect_columns,
    with_known_columns,
)
from ageest_cli.manifest.crops import with_crops
from ageest_cli.manifest.read import batches
from ageest_cli.progress import Advance, Note
from ageest_cli.protocols.duplicates import GROUPED_BY, with_groups
from ageest_cli.protocols.fingerprints import with_fingerprints
from ageest_cli.schema import Framing, Status

Result = TypeVar("Result")

_FACES_AT_ONCE = 8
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
    def grouped(self) -> pl.DataFrame:
        """`frame`, with the columns that `with_groups` adds."""
        added = with_groups(self.table).select("photo_hash", "fingerprint", "group")
        return self.frame.with_columns(added.collect(engine="streaming"))

    @cached_property
    def pictures_key(self) -> str:
        """Changes when the faces or their order do."""
        return digest(collect_columns(self.frame, "path", "photo_hash", "crop_transform", "box"))

    def map_frames(
        self,
        work: Callable[[NDArray[np.uint8]], Result],
        framing: Framing,
        size: int,
        *,
        threads: int,
        stage: str,
        advance: Advance,
    ) -> Iterator[Result]:
        """`work` on the faces in a model's framing, a few at a time and in order."""

        def run(faces: list[tuple[Any, Any, Any, Any]]) -> tuple[int, Result]:
            frames = np.stack([frame_from_crop(*face, framing, size) for face in faces])
            return len(frames), work(frames)

        pieces = (
            piece.rows()
            for batch in batches(self.table.select(CROP_COLUMNS))
            for piece in batch.iter_slices(_FACES_AT_ONCE)
        )
        done = 0
        for count, result in map_in_order(run, pieces, threads):
            yield result
            advance(stage, done := done + count, len(self.frame), "")


def rows_to_learn_from(table: pl.LazyFrame, threads: int, note: Note) -> Rows:
    """The labelled rows that have nothing in common with a test row. The others are counted."""
    table = with_known_columns(table, "split")
    test_rows, total = table.select(IS_TEST.sum(), pl.len()).collect().row(0)
    if test_rows == total:
        raise UserError("The manifest has only test rows, which are kept for `eval`; pass others.")
    rows = labelled_rows(table.filter(~IS_TEST), threads, note)
    if test_rows:
        rows = _apart_from(rows, with_crops(table.filter(IS_TEST), threads=threads), note)
    for status, count in rows.frame.filter(~IS_TRAINABLE)["status"].value_counts(sort=True).rows():
        note(f"Left out {count:,} rows whose status is {status}.")
    return rows


def _apart_from(rows: Rows, tested: pl.LazyFrame, note: Note) -> Rows:
    """A user's own split may put a person or a photo on both sides; the test side keeps it."""
    sides = [with_fingerprints(side) for side in (rows.table, tested)]
    both = pl.concat([collect_columns(side, *GROUPED_BY) for side in sides])
    own, theirs = np.split(with_groups(both)["group"].to_numpy(), [len(rows.frame)])
    twins = np.isin(own, theirs)
    if twins.all():
        raise UserError(
            "Every row shares its person or photo with a test row; drop the `split` column, "
            "and split again with `ageest make-folds --protocol holdout`."
        )
    if not twins.any():
        return Rows(sides[0])
    note(f"Left out {twins.sum():,} rows that share a person or photo with a test row.")
    return Rows(sides[0].filter(pl.Series(~twins)))


def labelled_rows(table: pl.LazyFrame, threads: int | None, note: Note) -> Rows:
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
