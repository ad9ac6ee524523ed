"""A user's own photos in folders named by age: `25/`, `25-32/`, `train/60+/`."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ageest_cli.datasets.ages import AgeError, Label, parse_age
from ageest_cli.datasets.dataset import Row
from ageest_cli.datasets.folder import Folder
from ageest_cli.datasets.vocabulary import SPLITS
from ageest_cli.errors import UserError


def recognises(folder: Folder) -> bool:
    return folder.most_photos(lambda photo: _columns(photo.parent, folder.photo_root))


def read(folder: Folder) -> Iterator[Row]:
    for photo in folder.photos:
        if columns := _columns(photo.parent, folder.photo_root):
            yield {"path": photo, **columns}


@cache
def _columns(parent: Path, root: Path) -> Row:
    """What the folders from `root` down to `parent` say, if one of them is an age."""
    names = parent.relative_to(root).parts
    labels = {name: label for name in names if (label := _label(name)) != Label()}
    if len(labels) > 1:
        raise UserError(
            f"{parent}: both {' and '.join(list(labels)[:2])} could be the age; "
            "rename the other folders, or list the ages in a table."
        )
    if not labels:
        return {}
    splits = [SPLITS[name.casefold()] for name in names if name.casefold() in SPLITS]
    return labels.popitem()[1]._asdict() | ({"split": splits[0]} if splits else {})


def _label(name: str) -> Label:
    try:
        return parse_age(re.sub(r"(?i)^ages?[ _-]?", "", name).replace("_", "-"))
    except AgeError:
        return Label()
