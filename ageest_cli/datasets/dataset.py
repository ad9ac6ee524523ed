"""What a data set's file has to provide."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ageest_cli.datasets.folder import Folder
from ageest_cli.datasets.vocabulary import GENDERS

# A manifest row: `path`, and whichever other columns the set knows.
Row = dict[str, Any]


@dataclass(frozen=True)
class Dataset:
    name: str
    terms: str
    layout: str  # finishes the sentence "It should hold ..."
    recognises: Callable[[Folder], bool]
    read: Callable[[Folder], Iterable[Row]]


def labelled_by_file_name(name: str, *, terms: str, pattern: str, example: str) -> Dataset:
    """A set whose photos' names, less the suffix, fit `pattern` in either case.

    Its groups are `subject`, `age` and, if the names give it, `gender` (m or f).
    """
    compiled = re.compile(pattern, re.IGNORECASE)

    def read(folder: Folder) -> Iterator[Row]:
        for photo, match in folder.photos_named(compiled):
            row = {"path": photo, "subject": match["subject"].strip(), "age": int(match["age"])}
            if "gender" in compiled.groupindex:
                row["gender"] = GENDERS[match["gender"].lower()]
            yield row

    layout = f"photos named like {example}"
    return Dataset(name, terms, layout, lambda folder: folder.mostly_named(compiled), read)
