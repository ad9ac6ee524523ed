"""A user's own table of labels."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ageest_cli.datasets.ages import UNKNOWN, Label
from ageest_cli.datasets.dataset import Row
from ageest_cli.datasets.folder import Folder
from ageest_cli.datasets.label_file import Record, read_label_file
from ageest_cli.datasets.vocabulary import SPLITS

FILE_NAME = re.compile(r"(?!~\$).*\.(csv|tsv|xlsx|xls|ods)", re.IGNORECASE)  # ~$ is Excel's lock


def tables_in(folder: Folder) -> list[Path]:
    return [file for file, _ in folder.files_named(FILE_NAME) if file.parent == folder.root]


def read(
    file: Path, photos: Path | None, columns: Mapping[str, str], sheet: str | None
) -> Iterator[Row]:
    folder = Folder(file, photos)
    for record in read_label_file(file, columns, sheet):
        row: Row = {name: cell or None for name, cell in record.cells.items()}
        row |= _label(record)._asdict()
        # Unasked, a search could put a label on a stranger's photo of the same name.
        row["path"] = folder.locate(record.path) if photos else folder.root / record.path
        if row.get("subject"):
            row["subject"] = unicodedata.normalize("NFC", " ".join(row["subject"].split()))
        if "fold" in row:
            row["fold"] = _fold(record)
        if "split" in row:
            row["split"] = _split(record)
        if record.gender:
            row["gender"] = record.gender
        yield row


def _label(record: Record) -> Label:
    label, low, high = (record.label(record.cells.get(name, "")) for name in Label._fields)
    if label != Label() or low == high == Label():
        return label
    if low.age_min is not None or high.age_min is not None:
        raise record.error("age_min and age_max take one number each; move the range to age")
    if high.age is None:
        return record.label(f"{low.age}+")
    return record.label(f"{low.age or 0}-{high.age}")


def _fold(record: Record) -> int | None:
    text = record.cells["fold"].casefold()
    if text in UNKNOWN:
        return None
    with suppress(ValueError):
        number = float(re.sub(r"^fold[ _]?", "", text).replace(",", "."))
        if number.is_integer() and 0 <= number < 2**31:
            return int(number)
    raise record.error(
        f"{record.cells['fold']!r} is not a fold; number the folds 0, 1, 2 and so on"
    )


def _split(record: Record) -> str | None:
    text = record.cells["split"].casefold()
    if text in SPLITS or text in UNKNOWN:
        return SPLITS.get(text)
    raise record.error(f"{record.cells['split']!r} is not a split; write train, validation or test")
