"""Reading back the JSON Lines and CSV that `predict` and `merge` write."""

import csv
import re
from pathlib import Path
from typing import TextIO, cast

import polars as pl
from polars.exceptions import PolarsError

from ageest_cli.errors import UserError
from ageest_cli.inference.formats import SPREAD, read_csv, write_jsonl
from ageest_cli.manifest.conform import check_rows, conform
from ageest_cli.manifest.read import batches, folder_of
from ageest_cli.manifest.write import spool
from ageest_cli.streams import input_name, scratch_file, seekable_input

# JSON's escapes of a backslash and of a surrogate pair, or else the start of a lone surrogate's.
_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]..\\udc|(\\udc)", re.IGNORECASE)


def is_text_output(source: Path) -> bool:
    if source.suffix.lower() in (".jsonl", ".ndjson", ".csv"):
        return True
    with seekable_input(source).open("rb") as file:
        return file.read(5).startswith((b'{"', b"path,"))


def read_text_output(source: Path) -> pl.LazyFrame:
    file = seekable_input(source)
    with file.open("rb") as opened:
        start = opened.read(1)
    try:
        file = _with_names_spelled_out(file) if start in (b"", b"{") else _csv_as_jsonl(file)
        if not file.stat().st_size:
            return pl.LazyFrame()
        with file.open("rb") as lines:
            table = spool(batches(pl.scan_ndjson(lines, infer_schema_length=None), 8192))
    except (PolarsError, csv.Error, ValueError, KeyError, AttributeError) as error:
        raise UserError(
            f"{input_name(source)} is not a whole output of `ageest predict`; write it again, "
            "or read a table of labels with `ageest ingest`."
        ) from error
    table = conform(table, input_name(source), folder_of(source))
    check_rows(table, input_name(source))
    return table


def _with_names_spelled_out(path: Path) -> Path:
    """polars refuses the lone surrogates of a name that isn't UTF-8; make them text, as in CSV."""
    with path.open("rb") as lines, scratch_file() as copy:
        for line in lines:
            if b"\\" in line:  # far quicker than the pattern, and seldom true
                line = _ESCAPE.sub(lambda found: b"\\" * bool(found[1]) + found[0], line)
            copy.write(line)
    return Path(copy.name)


def _csv_as_jsonl(path: Path) -> Path:
    with path.open(encoding="utf-8-sig", newline="") as file, scratch_file("w", "utf-8") as copy:
        whole = {part: name for name, parts in SPREAD.items() for part in parts}
        names = [whole.get(name, name) for name in next(csv.reader(file))]
        file.seek(0)
        write_jsonl(read_csv(file), list(dict.fromkeys(names)), cast(TextIO, copy))
    return Path(copy.name)
