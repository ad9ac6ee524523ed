"""`predict`'s rows, in the format that was asked for."""

import io
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from ageest_cli.cli.photo_run import PhotoRun
from ageest_cli.inference.estimator import Estimator
from ageest_cli.inference.formats import Format, write_csv, write_jsonl
from ageest_cli.inference.rows import FACE_COLUMNS, Row, Work
from ageest_cli.sharding import SHARD_COLUMNS
from ageest_cli.streams import open_output, printable

_MOMENTS = ("time", "track", "first_seen", "last_seen")  # what the table adds for video


def write_predictions(run: PhotoRun, estimator: Estimator, work: Work) -> None:
    """Do `work` on the run's inputs. polars is imported only where a manifest is involved."""
    columns, header = [*FACE_COLUMNS, *estimator.columns], estimator.model.header
    work, output, output_format = run.supervise(work), run.output, run.format
    with run.running(columns, (header, estimator.search, estimator.level), model=header.name):
        if output_format != "parquet" and not run.has_manifest():
            marks = SHARD_COLUMNS if run.shard else ()
            write_text(run.rows(work), ["path", *marks, *columns], output, output_format)
            return
        from ageest_cli.manifest.photos import expand, table_rows
        from ageest_cli.manifest.write import spool, write_manifest

        table = run.table()
        # Earlier probabilities would pass for this model's.
        kept = [
            name
            for name in table.collect_schema()
            if name not in ("crop", "crop_transform") and not name.startswith("p_over_")
        ]
        names = list(dict.fromkeys([*kept, *columns]))
        parts = (part[names] for part in expand(table, work, columns))
        if output_format == "parquet":
            write_manifest(spool(parts), output)
        else:
            write_text(table_rows(parts), names, output, output_format)


def write_text(
    rows: Iterable[Row],
    columns: Sequence[str],
    output: Path | None,
    output_format: Format,
    *,
    live: bool = False,
) -> None:
    """With `live`, and on a terminal, each row is flushed."""
    rows = iter(rows)
    first = list(islice(rows, 1))  # a run that fails at once then leaves no header behind
    write = {"table": _write_table, "jsonl": write_jsonl, "csv": write_csv}[output_format]
    with open_output(output) as file:
        text = io.TextIOWrapper(
            file,
            "utf-8",
            "backslashreplace",
            "",
            line_buffering=live or file.isatty(),
            write_through=True,
        )
        try:
            write(chain(first, rows), columns, text)
        finally:
            text.detach()


def _write_table(rows: Iterable[Row], columns: Sequence[str], file: TextIO) -> None:
    """Columns of fixed width with the path last, so that each row can be shown when it is ready."""
    chances = [name for name in columns if name.startswith("p_over_")]
    line = "{:>5}  {:>11}  {:<5}  " + "{:>10}  " * len(chances) + "{:<10}  {:>4}  {:<19}  {}\n"
    moments = [name for name in columns if name in _MOMENTS] if "track" in columns else []
    line = "{:>10}  " * len(moments) + line
    titles = (*moments, "age", "interval", "group", *chances, "status", "face", "box", "path")
    file.write(line.format(*titles))
    here = f"{Path.cwd()}/"
    for row in rows:
        estimate, face, box = [""] * (3 + len(chances)), "", ""
        if row.get("predicted_age") is not None:
            estimate = [
                f"{row['predicted_age']:.1f}",
                f"{row['predicted_low']:.1f}-{row['predicted_high']:.1f}",
                row["predicted_group"],
                *(f"{row[name]:.3f}" for name in chances),
            ]
            face, box = str(row.get("face") or 0), " ".join(f"{edge:.0f}" for edge in row["box"])
        path = printable((row.get("path") or "").removeprefix(here))
        moment = ("" if row.get(name) is None else str(row[name]) for name in moments)
        file.write(line.format(*moment, *estimate, row["status"], face, box, path))
