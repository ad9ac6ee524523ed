"""FG-NET: `001A43a.JPG` is person 001 at 43."""

import re
from collections.abc import Iterator

from ageest_cli.datasets.dataset import Dataset, Row
from ageest_cli.datasets.folder import Folder

NAME = re.compile(r"(?P<subject>\d{3})A(?P<age>\d\d)[a-z]?", re.IGNORECASE)


def read(folder: Folder) -> Iterator[Row]:
    for photo, name in folder.photos_named(NAME):
        yield {"path": photo, "subject": name["subject"], "age": int(name["age"])}


DATASET = Dataset(
    name="fgnet",
    terms="research use",
    layout="photos named like 001A43a.JPG",
    recognises=lambda folder: folder.mostly_named(NAME),
    read=read,
)
