"""A label file as records: its header found, its columns recognised, its rows numbered."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ageest_cli.datasets.ages import AgeError, Label, parse_age
from ageest_cli.datasets.sheets import Sheet, read_sheets
from ageest_cli.datasets.vocabulary import GENDERS
from ageest_cli.errors import UserError
from ageest_cli.schema import COLUMNS
from ageest_cli.streams import input_name

HEADER_SEARCH_ROWS = 100
# The headers that each column may have. Case, spaces and punctuation don't count.
HEADERS = {
    "path": ("file", "file name", "file path", "image", "image name", "image path", "img", "photo"),
    "age": ("age years", "age in years", "real age", "age group", "age range"),
    "age_min": ("min age",),
    "age_max": ("max age",),
    "subject": ("subject id", "person", "person id", "identity"),
    "dataset": (),
    "fold": (),
    "split": (),
    "gender": (),
    "ethnicity": (),
}
_TOTALS = re.compile(r"((grand )?totals?|sum|average|mean|count):?", re.IGNORECASE)
_FILE_NAME = re.compile(r"\S\.[a-z]\w{2,3}\b", re.IGNORECASE)


@dataclass(frozen=True)
class Record:
    """A row of a label file. Its `cells` are trimmed text, under the manifest's names."""

    file: str
    number: int
    cells: dict[str, str]

    def error(self, problem: object) -> UserError:
        return _row_error(self.file, self.number, problem)

    def label(self, text: str | None = None) -> Label:
        """The age in `text`, by default the row's `age` cell."""
        try:
            return parse_age(self.cells["age"] if text is None else text)
        except AgeError as error:
            raise self.error(error) from error

    @property
    def path(self) -> str:
        if not self.cells["path"]:
            raise self.error("it names no photo; fill that in or delete the row")
        return self.cells["path"].replace("\\", "/")

    @property
    def gender(self) -> str | None:
        return GENDERS.get(self.cells.get("gender", "").casefold())


def read_label_file(
    source: Path, columns: Mapping[str, str] | None = None, sheet_name: str | None = None
) -> Iterator[Record]:
    """The rows below the header. `columns` gives headers that `HEADERS` doesn't know."""
    file, columns = input_name(source), columns or {}
    sheet, number, header = _find_table(read_sheets(source), file, columns, sheet_name)
    names, keys = _column_names(header, file, columns), [_key(cell) for cell in header]
    rows = sheet.rows()
    header_number, number = number, 0
    try:
        for number, row in enumerate(rows, 1):
            if number <= header_number or _is_filler(row, keys):
                continue
            if any(row[len(names) :]):
                problem = f"it has more cells than the header; quote any that holds {sheet.name!r}"
                raise _row_error(file, number, problem)
            row += [""] * (len(names) - len(row))
            # A column without a header holds remarks, or the row numbers that pandas writes.
            cells = {name: cell for name, cell in zip(names, row, strict=False) if name}
            yield Record(file, number, cells)
    except csv.Error as error:
        problem = 'a quoted cell does not end where it should; write each " inside it as ""'
        raise _row_error(file, number + 1, problem) from error


def _row_error(file: str, number: int, problem: object) -> UserError:
    return UserError(f"{file}, row {number}: {problem}.")


def _key(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.casefold()) or header


def _is_filler(row: list[str], header_keys: list[str]) -> bool:
    """A blank row, a remark, a row of totals, or the header again where two files were joined."""
    filled = [cell for cell in row if cell]
    if not filled or filled[0].startswith("# "):
        return True
    if (len(filled) == 1 and not filled[0][0].isdigit()) or _TOTALS.fullmatch(filled[0]):
        return not any(map(_FILE_NAME.search, filled))
    return all(_key(cell) == key for cell, key in zip(row, header_keys, strict=False))


def _positions(name: str, keys: Sequence[str], columns: Mapping[str, str]) -> list[int]:
    """Where a column may be: under the header asked for, else its own name, else another name."""
    choices = [[columns[name]]] if name in columns else [[name], list(HEADERS[name])]
    taken = {_key(header) for other, header in columns.items() if other != name}
    for headers in choices:
        wanted = {_key(header) for header in headers} - (set() if name in columns else taken)
        if found := [index for index, key in enumerate(keys) if key in wanted]:
            return found
    return []


def _lacks(row: list[str], columns: Mapping[str, str]) -> list[str]:
    """The columns that `row` would need in order to be the header."""
    keys = [_key(cell) for cell in row]
    needed = ["path", "age_min" if _positions("age_min", keys, columns) else "age", *columns]
    return [name for name in dict.fromkeys(needed) if not _positions(name, keys, columns)]


def _find_table(
    sheets: list[Sheet], file: str, columns: Mapping[str, str], sheet_name: str | None
) -> tuple[Sheet, int, list[str]]:
    """The sheet, and the number and cells of its header. The header decides the delimiter too."""
    if sheet_name is not None:
        sheets = [sheet for sheet in sheets if sheet.name == sheet_name]
        if not sheets:
            raise UserError(f"{file} has no sheet called '{sheet_name}'; check --sheet.")
    rows = [
        (sheet, number, row)
        for sheet in sheets
        for number, row in enumerate(sheet.first_rows(HEADER_SEARCH_ROWS), 1)
        if any(row)
    ]
    if not rows:
        raise UserError(f"{file} is empty; it needs a header, and a row for each photo.")
    # Of equally good rows the widest is the header, and not a title that happens to fit.
    sheet, number, header = min(
        rows, key=lambda found: (len(_lacks(found[2], columns)), -sum(map(bool, found[2])))
    )
    if lacking := _lacks(header, columns):
        name, seen = lacking[0], ", ".join(filter(None, header))
        raise UserError(
            f"{file} has no column '{columns.get(name, name)}' among '{seen[:200]}'; "
            f"name its header with --column {name}=HEADER."
        )
    tables = dict.fromkeys(other.name for other, _, row in rows if not _lacks(row, columns))
    if len(tables) > 1 and not sheet.is_text:
        raise UserError(f"{file} has labels on {' and '.join(tables)}; choose one with --sheet.")
    return sheet, number, header


def _column_names(header: list[str], file: str, columns: Mapping[str, str]) -> list[str]:
    # A user's own `status` or `model` must not pass for the manifest's.
    names = [f"source_{cell}" if cell in COLUMNS or cell in HEADERS else cell for cell in header]
    keys = [_key(cell) for cell in header]
    for name in {**HEADERS, **columns}:
        found = _positions(name, keys, columns)
        if len(found) > 1:
            raise UserError(
                f"{file}: both '{header[found[0]]}' and '{header[found[1]]}' could be the {name}; "
                f"rename one, or choose with --column {name}=HEADER."
            )
        if found:
            names[found[0]] = name
    if doubled := [name for name, count in Counter(names).items() if name and count > 1]:
        raise UserError(f"{file} has two columns called '{doubled[0]}'; rename one.")
    return names
