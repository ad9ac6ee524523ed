"""What a data set's file has to provide."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ageest_cli.datasets.folder import Folder

# A manifest row: `path`, and whichever other columns the set knows.
Row = dict[str, Any]


@dataclass(frozen=True)
class Dataset:
    name: str
    terms: str
    layout: str  # finishes the sentence "It should hold ..."
    recognises: Callable[[Folder], bool]
    read: Callable[[Folder], Iterable[Row]]
