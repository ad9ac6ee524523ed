"""detect-align as a library call: faces and their crops for the rows of a manifest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, tee

import polars as pl

from ageest_cli.errors import UserError
from ageest_cli.faces.align import DEFAULT_CROP_SIZE, crop_matrix, encode_crop
from ageest_cli.faces.decode import Photo
from ageest_cli.faces.detect import Detection, Detector
from ageest_cli.faces.search import Search
from ageest_cli.inference.parallel import map_in_order
from ageest_cli.inference.rows import FACE_COLUMNS, Row, Work, photo_rows
from ageest_cli.manifest.columns import DTYPES, IS_LABELLED, with_known_columns
from ageest_cli.manifest.read import BATCH_ROWS, batches
from ageest_cli.manifest.write import spool
from ageest_cli.runtime.cores import usable_cores
from ageest_cli.schema import Status

ALIGNED_COLUMNS = (*FACE_COLUMNS, "crop", "crop_transform")
_IS_DONE = pl.col("crop").is_not_null() | (
    pl.col("status").eq_missing(Status.NO_FACE) & ~IS_LABELLED
)


def with_crops(
    table: pl.LazyFrame,
    *,
    threads: int | None = None,
    search: Search | None = None,
    size: int = DEFAULT_CROP_SIZE,
    supervise: Callable[[Work], Work] = lambda work: work,
) -> pl.LazyFrame:
    """`table` with a row for each face, and its crop. Rows that have a crop keep it.

    `supervise` wraps the work on the photos, to show its progress or to skip a part of it.
    """
    if with_known_columns(table).select(_IS_DONE.all()).collect(engine="streaming").item():
        return with_known_columns(table, *ALIGNED_COLUMNS)
    detector, describe = Detector.load(), partial(_crops, size=size)

    def align(task: Row) -> list[Row]:
        if task["crop"] or (task["status"] == Status.NO_FACE and not task["labelled"]):
            return [task]
        return photo_rows(task, detector, search or Search(), describe, stand_in=True)

    work = partial(map_in_order, align, workers=threads or usable_cores())
    return expand(table, supervise(work), {name: DTYPES[name] for name in ALIGNED_COLUMNS})


def _crops(photo: Photo, faces: Sequence[Detection], size: int) -> list[Row]:
    placings = (crop_matrix(face.box, face.landmarks, size) for face in faces)
    return [
        {
            "crop": encode_crop(photo.cut(matrix, side)),
            "crop_transform": matrix[:2].ravel().tolist(),
        }
        for matrix, side in placings
    ]


def photo_table(paths: Iterable[str]) -> pl.LazyFrame:
    """A manifest that only names photos."""
    names = (path.encode(errors="backslashreplace").decode() for path in paths)
    parts = iter(lambda: list(islice(names, 16 * BATCH_ROWS)), [])
    return spool(pl.DataFrame({"path": part}) for part in parts)


def expand(table: pl.LazyFrame, work: Work, columns: dict[str, pl.DataType]) -> pl.LazyFrame:
    """Repeat each row once for each row that `work` gives for it, with these `columns` set."""
    if "path" not in table.collect_schema():
        raise UserError("The manifest has no path column; make one with `ageest ingest`.")
    ahead, behind = _twice(batches(table))
    results = work(task for batch in ahead for task in _tasks(batch))

    def parts() -> Iterator[pl.DataFrame]:
        for batch in behind:
            groups = list(islice(results, batch.height))
            origins = [index for index, rows in enumerate(groups) for _ in rows]
            yield batch[origins].with_columns(
                pl.Series(name, [row.get(name) for rows in groups for row in rows], dtype)
                for name, dtype in columns.items()
            )
        next(results, None)  # lets the work finish

    return spool(parts())


def _twice(frames: Iterator[pl.DataFrame]) -> tuple[Iterator[pl.DataFrame], ...]:
    return tee(frames)


def _tasks(batch: pl.DataFrame) -> Iterator[Row]:
    known = with_known_columns(batch.lazy())
    return (
        known.select("path", *ALIGNED_COLUMNS, labelled=IS_LABELLED).collect().iter_rows(named=True)
    )
