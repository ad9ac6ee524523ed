"""Writing manifests to files and pipes."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from ageest_cli.manifest.read import BATCH_ROWS
from ageest_cli.streams import open_output, scratch_folder


def spool(parts: Iterable[pl.DataFrame]) -> pl.LazyFrame:
    """Park batches of one schema on disk as they come, and give them back as one lazy table."""
    folder = Path(tempfile.mkdtemp(dir=scratch_folder()))
    paths = []
    for index, part in enumerate(parts):
        paths.append(folder / f"{index}.parquet")
        part.write_parquet(paths[-1], compression="uncompressed")
    return pl.scan_parquet(paths, glob=False)


def write_manifest(table: pl.LazyFrame | pl.DataFrame, output: Path | None) -> None:
    """Write to `output` atomically, or to standard output."""
    has_crops = "crop" in table.collect_schema()
    with open_output(output) as file:
        table.lazy().sink_parquet(file, row_group_size=BATCH_ROWS if has_crops else None)
