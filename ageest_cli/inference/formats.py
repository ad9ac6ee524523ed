"""Rows as a table, JSON Lines and CSV, written as they come, and read back."""

import base64
import csv
import io
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, TextIO

from ageest_cli.errors import UsageError
from ageest_cli.inference.rows import Row
from ageest_cli.schema import COLUMNS
from ageest_cli.streams import open_output, printable

Format = Literal["table", "jsonl", "csv", "parquet"]

_SUFFIXES: dict[str, Format] = {
    ".txt": "table",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_POINTS = ("left_eye", "right_eye", "nose", "left_mouth", "right_mouth")
SPREAD = {
    "box": [f"box_{edge}" for edge in ("x1", "y1", "x2", "y2")],
    "landmarks": [f"landmarks_{point}_{axis}" for point in _POINTS for axis in "xy"],
}
_MOMENTS = ("time", "track", "first_seen", "last_seen")  # what the table adds for video
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def format_of(output: Path) -> Format:
    if output.suffix.lower() not in _SUFFIXES:
        raise UsageError(
            f"The name {output} doesn't tell its format; end it in .jsonl, .csv or .parquet, "
            "or pass --format."
        )
    return _SUFFIXES[output.suffix.lower()]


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
        moment = ("" if row.get(name) is None else printable(str(row[name])) for name in moments)
        file.write(line.format(*moment, *estimate, row["status"], face, box, path))


def write_jsonl(rows: Iterable[Row], columns: Sequence[str], file: TextIO) -> None:
    for row in rows:
        file.write(_to_json({name: row.get(name) for name in columns}) + "\n")


def write_csv(rows: Iterable[Row], columns: Sequence[str], file: TextIO) -> None:
    """Boxes and landmarks are spread over columns, and no text can run as a formula."""
    writer = csv.writer(file)
    writer.writerow(_cell(part) for name in columns for part in SPREAD.get(name, [name]))
    for row in rows:
        cells: list[Any] = []
        for name in columns:
            if name in SPREAD:
                cells += row.get(name) or [None] * len(SPREAD[name])
            else:
                cells.append(_cell(row.get(name)))
        writer.writerow(cells)


def read_jsonl(file: TextIO) -> Iterator[Row]:
    return map(json.loads, file)


def read_csv(file: TextIO) -> Iterator[Row]:
    """What `write_csv` wrote. Columns that ageest doesn't know stay text."""
    for cells in csv.DictReader(file):
        row: Row = {}
        for name, parts in SPREAD.items():
            row[name] = [float(text) for part in parts if (text := cells.pop(part))] or None
        for name, text in cells.items():
            kind = float if name.startswith("p_over_") else COLUMNS.get(name, str)
            guarded = text.startswith("'") and text[1:].startswith(_FORMULA_STARTS)
            row[name] = kind(text[guarded:]) if text else None
        yield row


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return _to_json(value)
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return _plain(value)


def _to_json(value: Any) -> str:
    return json.dumps(_plain(value), ensure_ascii=False, default=str)


def _plain(value: Any) -> Any:
    """A user's own column may hold what neither format has a form for."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value
