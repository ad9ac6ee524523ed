"""Reading manifests from files and pipes."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from ageest_cli.errors import UserError
from ageest_cli.manifest.probe import probe, scan
from ageest_cli.streams import STANDARD_STREAM, input_name, seekable_input, utf8_path

BATCH_ROWS = 256

_MAGIC = b"PAR1"
# One file's end (a closed footer and its length, under 16 MiB), and the next one's start.
_SEAM = re.compile(rb"PAR1PAR1(?<=\0...\0PAR1PAR1)", re.DOTALL)
_SEAM_BYTES = 13
_CHUNK_BYTES = 1 << 20


def read_manifests(sources: Sequence[Path]) -> pl.LazyFrame:
    """The manifests as one lazy table with standard types. No source, or `-`, is standard input."""
    sources = sources or [STANDARD_STREAM]
    return concatenate(read_each(sources), sources)


def read_each(sources: Sequence[Path]) -> list[pl.LazyFrame]:
    """A table for each manifest, which may have no rows."""
    files, names = list(map(seekable_input, sources)), list(map(input_name, sources))
    for file, name in zip(files, names, strict=True):
        _require_one_parquet_file(file, name)
        utf8_path(file.resolve())
    if files:
        probe(files, names)
    return list(map(scan, files, names, map(folder_of, sources)))


def folder_of(source: Path) -> Path:
    """Where the relative paths of a table start."""
    return source.absolute().parent if seekable_input(source) == source else Path.cwd()


def concatenate(tables: Sequence[pl.LazyFrame], sources: Sequence[Path]) -> pl.LazyFrame:
    """One table with the columns of all, which must have a row between them."""
    names = " and ".join(map(input_name, sources[:3])) + " and the rest" * (len(sources) > 3)
    if not any(map(count_rows, tables)):
        raise UserError(
            f"There are no rows in {names}; check the filter, or the `ageest ingest`, before this."
        )
    schemas = [table.collect_schema() for table in tables]
    for column in dict.fromkeys(column for schema in schemas for column in schema):
        kinds = {schema[column] for schema in schemas if column in schema} - {pl.Null()}
        if len(kinds) > 1 and not all(kind.is_numeric() or kind == pl.String for kind in kinds):
            tables = _with_common_type(tables, column, kinds, names)
    return pl.concat(tables, how="diagonal_relaxed")


def count_rows(table: pl.LazyFrame) -> int:
    return table.select(pl.len()).collect().item()


def batches(table: pl.LazyFrame, rows: int = BATCH_ROWS) -> Iterator[pl.DataFrame]:
    """The table in order, a few rows at a time."""
    yield from table.collect_batches(chunk_size=rows)


def _with_common_type(
    tables: Sequence[pl.LazyFrame], column: str, kinds: set[pl.DataType], names: str
) -> Sequence[pl.LazyFrame]:
    """Users' own columns may share a name and not a type. Text can hold any single value."""
    if any(kind.is_nested() or kind in (pl.Binary, pl.Duration) for kind in kinds):
        raise UserError(f"`{column}` has different types in {names}; rename or drop it in one.")
    return [
        table.cast({column: pl.String}) if column in table.collect_schema() else table
        for table in tables
    ]


def _require_one_parquet_file(path: Path, name: str) -> None:
    with path.open("rb") as file:
        chunk = file.read(_CHUNK_BYTES)
        if not chunk:
            raise UserError(
                f"{name} is empty: the step that wrote it produced nothing; run that again."
            )
        if not chunk.startswith(_MAGIC):
            raise UserError(
                f"{name} is not a manifest (a Parquet file); make one with `ageest ingest` "
                "from labels, or with `ageest detect-align` from photos."
            )
        # polars would read joined files as one of them, without a word.
        while not _SEAM.search(chunk):
            if not (more := file.read(_CHUNK_BYTES)):
                break
            chunk = chunk[-_SEAM_BYTES:] + more
        else:
            raise UserError(
                f"{name} holds several Parquet files, one after another; "
                "pass them as separate arguments instead of joining them with `cat`."
            )
    if not chunk.endswith(_MAGIC):
        raise UserError(f"{name} is cut off; copy it again, or rerun the step that wrote it.")
