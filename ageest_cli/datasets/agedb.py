"""AgeDB: `0_MariaCallas_35_f.jpg` is photo 0, of Maria Callas at 35."""

import re
from collections.abc import Iterator

from ageest_cli.datasets.dataset import Dataset, Row
from ageest_cli.datasets.folder import Folder

NAME = re.compile(r"\d+_(?P<subject>.+)_(?P<age>\d{1,3})_(?P<gender>[mf])", re.IGNORECASE)


def read(folder: Folder) -> Iterator[Row]:
    for photo, name in folder.photos_named(NAME):
        yield {
            "path": photo,
            "subject": name["subject"].strip(),
            "age": int(name["age"]),
            "gender": "male" if name["gender"] in "mM" else "female",
        }


DATASET = Dataset(
    name="agedb",
    terms="non-commercial research only",
    layout="photos named like 0_MariaCallas_35_f.jpg",
    recognises=lambda folder: folder.mostly_named(NAME),
    read=read,
)
