"""What `predict` and `detect-align` share: their inputs, messages, resuming and exit code."""

import csv
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from ageest_cli.cli.console import Item, note, progress
from ageest_cli.errors import UsageError, UserError
from ageest_cli.inference.formats import Format, read_csv, read_jsonl
from ageest_cli.inference.journal import Journal, open_journal
from ageest_cli.inference.rows import FAILED, Row, Work, while_storage_lasts
from ageest_cli.inference.sources import absolute, is_manifest, listed_paths, photo_paths
from ageest_cli.schema import Status
from ageest_cli.sharding import Shard
from ageest_cli.streams import (
    STANDARD_STREAM,
    check_one_standard_input,
    check_output,
    input_name,
    is_regular_output,
)

if TYPE_CHECKING:
    import polars as pl

_COUNTED_AS = {
    Status.OK: "ok",
    Status.AMBIGUOUS: "ambiguous",
    Status.NO_FACE: "without a face",
    Status.UNREADABLE: "unreadable",
    Status.TOO_LARGE: "too large",
}


class PhotoRun:
    """Checks the options at once. Then, within `running`, `supervise` the work on the inputs."""

    def __init__(
        self,
        sources: Sequence[Path] | None,
        files_from: Path | None,
        output: Path | None,
        output_format: Format,
        *,
        strict: bool = False,
        resume: bool = False,
        shard: str | None = None,
    ) -> None:
        self.sources = list(sources or ([] if files_from else [STANDARD_STREAM]))
        self.output, self.format = output, output_format
        self.shard = Shard.parse(shard) if shard else None
        self._listing, self._strict, self._resume = files_from, strict, resume
        inputs = [*self.sources, *filter(None, [files_from])]
        check_one_standard_input(inputs)
        check_output(output, inputs, binary=output_format == "parquet")
        self._file = output if output and is_regular_output(output) else None
        if resume and (not self._file or output_format == "table"):
            raise UsageError("--resume carries on a file; add -o with .parquet, .jsonl or .csv.")
        if resume and (gone := next((path for path in inputs if _is_missing(path)), None)):
            raise UserError(f"{gone} does not exist, so its rows would be lost; check the path.")
        self._prints_rows = output in (None, STANDARD_STREAM) and sys.stdout.isatty()
        self._named = {absolute(source) for source in self.sources}
        self._journal: Journal | None = None
        self._skipped: Counter[str] = Counter()
        self._statuses: Counter[str] = Counter()
        self._total: int | None = None
        self._photos, self._named_failed = 0, False

    def has_manifest(self) -> bool:
        return any(map(is_manifest, self.sources))

    def rows(self, work: Work) -> Iterator[Row]:
        """What `work` makes of the inputs, where all are photos and folders."""
        shard = self.shard or Shard(0, 1)
        if sys.stderr.isatty() and not self._prints_rows:
            self._total = sum(1 for _ in shard.take(self._paths(Counter())))
        tasks = ({"path": path} for _, path in shard.take(self._paths(self._skipped)))
        for place, rows in zip(count(shard.index, shard.count), work(tasks), strict=False):
            marks = shard.marks(place) if self.shard else {}
            yield from (row | marks for row in rows)

    def table(self) -> "pl.LazyFrame":
        """The inputs, of whatever kind."""
        from ageest_cli.manifest.photos import read_sources
        from ageest_cli.manifest.read import count_rows
        from ageest_cli.manifest.shards import take_shard

        table = read_sources(self.sources, self._listed(), self._skipped)
        if table is None:
            raise self._no_photos(self._skipped)
        table = take_shard(table, self.shard) if self.shard else table
        self._total = count_rows(table)
        return table

    @contextmanager
    def running(self, columns: Sequence[str], settings: object, **same: str) -> Iterator[None]:
        """Around the work and the writing. An earlier output must have the values in `same`."""
        if self._file:
            adopt = partial(self._adopt, self._file, columns, same)
            described = repr((columns, settings))
            with open_journal(self._file, described, self._resume, adopt) as self._journal:
                yield
        else:
            yield
        self._finish()

    def supervise(self, work: Work) -> Work:
        """`work` with a progress bar, a line for each bad photo, and the journal."""

        def supervised(tasks: Iterable[Row]) -> Iterator[list[Row]]:
            results = self._journal.run(work, tasks) if self._journal else work(tasks)
            for rows in self.with_bar(while_storage_lasts(results), "Photos", self._total):
                status, error = rows[0]["status"], rows[0].get("error")
                if error and status != Status.AMBIGUOUS:
                    note(error)
                self._photos += 1
                self._statuses.update(row["status"] for row in rows)
                self._named_failed |= status in FAILED and rows[0]["path"] in self._named
                yield rows
            if self._file and self._file.exists() and 0 < self._photos == self._failed():
                raise UserError(
                    f"No photo could be read, so {self._file} is kept; check the paths."
                )

        return supervised

    def with_bar(self, items: Iterable[Item], unit: str, total: int | None) -> Iterable[Item]:
        """Rows that appear on the terminal show the progress, and a bar would garble them."""
        return items if self._prints_rows else progress(items, unit, total)

    def _listed(self) -> Iterable[Path]:
        return listed_paths(self._listing) if self._listing else ()

    def _paths(self, skipped: Counter[str]) -> Iterator[str]:
        paths = photo_paths(chain(self.sources, self._listed()), skipped)
        if (first := next(paths, None)) is None:
            raise self._no_photos(skipped)
        return chain([first], paths)

    def _adopt(
        self, file: Path, columns: Sequence[str], same: dict[str, str], journal: Journal
    ) -> None:
        try:
            for row in _read_back(file, self.format):
                if any(row[name] not in (None, value) for name, value in same.items()):
                    raise ValueError
                journal.adopt(row, columns)
        except (KeyError, TypeError, ValueError, AttributeError, csv.Error) as error:
            raise UsageError(
                f"{file} is not the output of this command with this model and these options; "
                "repeat those, or leave out --resume to start again."
            ) from error

    def _no_photos(self, skipped: Counter[str]) -> UserError:
        places = ", ".join(map(input_name, filter(None, [*self.sources, self._listing])))
        only = f", only {_by_suffix(skipped)}" if skipped else ""
        return UserError(f"There are no photos in {places}{only}; name photos or their folder.")

    def _failed(self) -> int:
        return sum(self._statuses[status] for status in FAILED)

    def _finish(self) -> None:
        if self._skipped:
            note(f"Skipped files that are not photos: {_by_suffix(self._skipped)}.")
        if self._journal and self._journal.skipped:
            note(f"Kept from the earlier run: {self._journal.skipped:,}.")
        if self._photos > 1:
            counts = (
                f"{self._statuses[status]:,} {words}"
                for status, words in _COUNTED_AS.items()
                if self._statuses[status]
            )
            note(f"Rows: {', '.join(counts)}.")
        failed = self._failed()
        if failed and (self._strict or self._named_failed or failed == self._photos):
            raise typer.Exit(1)


def _is_missing(source: Path) -> bool:
    return source != STANDARD_STREAM and not source.exists()


def _by_suffix(skipped: Counter[str]) -> str:
    return ", ".join(f"{files:,} {suffix}" for suffix, files in skipped.most_common())


def _read_back(output: Path, output_format: Format) -> Iterator[Row]:
    if output_format == "parquet":
        from ageest_cli.manifest.photos import table_rows
        from ageest_cli.manifest.read import batches, read_manifests

        yield from table_rows(batches(read_manifests([output])))
    else:
        with output.open(encoding="utf-8-sig", newline="") as file:
            yield from read_csv(file) if output_format == "csv" else read_jsonl(file)
