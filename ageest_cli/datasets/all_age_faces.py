"""All-Age-Faces: `00000A02.jpg` is photo 0, of a 2-year-old."""

import re
from collections.abc import Iterator

from ageest_cli.datasets.dataset import Dataset, Row
from ageest_cli.datasets.folder import Folder
from ageest_cli.datasets.sheets import read_text
from ageest_cli.datasets.vocabulary import TRAIN_AND_VAL

NAME = re.compile(r"(?P<number>\d{5})A(?P<age>\d\d)", re.IGNORECASE)
LISTS = re.compile(r"(train|val)\.txt", re.IGNORECASE)
FIRST_MALE = 7381  # the photos are numbered women first


def read(folder: Folder) -> Iterator[Row]:
    splits = {
        listed["number"]: TRAIN_AND_VAL[part]
        for file, part in folder.parts(LISTS)
        for listed in NAME.finditer(read_text(file))
    }
    photos = list(folder.photos_named(NAME))
    # The download holds each face a second time, aligned, under the same name.
    originals = [(photo, name) for photo, name in photos if "original" in photo.parent.name.lower()]
    for photo, name in originals or photos:
        yield {
            "path": photo,
            "age": int(name["age"]),
            "split": splits.get(name["number"]),
            "gender": "female" if int(name["number"]) < FIRST_MALE else "male",
        }


DATASET = Dataset(
    name="all-age-faces",
    terms="citation asked; no licence stated",
    layout="photos named like 00000A02.jpg",
    recognises=lambda folder: folder.mostly_named(NAME),
    read=read,
)
