"""Writing manifests to files and pipes."""

import io
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, cast

import polars as pl
from polars.exceptions import PolarsError

from ageest_cli.manifest.read import BATCH_ROWS
from ageest_cli.streams import naming_write_errors, open_output, scratch_folder


def spool(parts: Iterable[pl.DataFrame]) -> pl.LazyFrame:
    """Park batches of one schema on disk as they come, and give them back as one lazy table."""
    folder = Path(tempfile.mkdtemp(dir=scratch_folder()))
    paths = []
    for index, part in enumerate(parts):
        paths.append(folder / f"{index}.parquet")
        content = io.BytesIO()
        part.write_parquet(
            content,
            compression="uncompressed",
            statistics=False,
            row_group_size=BATCH_ROWS if "crop" in part.columns else None,
        )
        with naming_write_errors(folder.parent.parent):
            paths[-1].write_bytes(content.getbuffer())
    return pl.scan_parquet(paths, glob=False) if paths else pl.LazyFrame()


def write_manifest(table: pl.LazyFrame | pl.DataFrame, output: Path | None) -> None:
    """Write to `output` atomically, or to standard output."""
    has_crops = "crop" in table.collect_schema()
    with open_output(output) as file:
        sink = _Sink(file)
        try:
            table.lazy().sink_parquet(
                cast(BinaryIO, sink), row_group_size=BATCH_ROWS if has_crops else None
            )
        except (PolarsError, OSError) as error:
            raise sink.failure or error from None


class _Sink(io.RawIOBase):
    """Remembers a closed pipe or a full disk, which polars reports as an error of its own."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.failure: OSError | None = None

    def write(self, content: Any) -> int:
        try:
            return self._file.write(content)
        except OSError as error:
            self.failure = error
            raise
