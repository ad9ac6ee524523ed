"""Reading manifests from files and pipes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from ageest_cli.manifest.columns import DTYPES
from ageest_cli.streams import STANDARD_STREAM, seekable_input

BATCH_ROWS = 512


def read_manifests(sources: Sequence[Path]) -> pl.LazyFrame:
    """The manifests as one lazy table with standard types. No source, or `-`, is standard input."""
    return pl.concat([_scan(path) for path in sources or [STANDARD_STREAM]], how="diagonal_relaxed")


def _scan(source: Path) -> pl.LazyFrame:
    table = pl.scan_parquet(seekable_input(source), glob=False)
    return table.cast({name: DTYPES[name] for name in table.collect_schema() if name in DTYPES})


def batches(table: pl.LazyFrame, rows: int = BATCH_ROWS) -> Iterator[pl.DataFrame]:
    """The table in order, a few rows at a time."""
    yield from table.collect_batches(chunk_size=rows)
