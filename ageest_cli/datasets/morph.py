"""MORPH-II: `070081_2F36.JPG` is photo 2 of person 070081, a woman of 36."""

import re
from collections.abc import Iterator

from ageest_cli.datasets.dataset import Dataset, Row
from ageest_cli.datasets.folder import Folder

NAME = re.compile(r"(?P<subject>\d+)_\d{1,2}(?P<gender>[MF])(?P<age>\d\d)", re.IGNORECASE)


def read(folder: Folder) -> Iterator[Row]:
    for photo, name in folder.photos_named(NAME):
        yield {
            "path": photo,
            "subject": name["subject"],
            "age": int(name["age"]),
            "gender": "male" if name["gender"] in "mM" else "female",
        }


DATASET = Dataset(
    name="morph",
    terms="under its own licence agreement",
    layout="photos named like 070081_2F36.JPG",
    recognises=lambda folder: folder.mostly_named(NAME),
    read=read,
)
