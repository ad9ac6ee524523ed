"""UTKFace: `AGE_GENDER_RACE_TIME.jpg.chip.jpg`."""

import re
from collections.abc import Iterator

from ageest_cli.datasets.dataset import Dataset, Row
from ageest_cli.datasets.folder import Folder

# A few names lack a field. Which one can't be told, so those give only their age.
NAME = re.compile(r"(?P<age>\d{1,3})_(?:(?P<gender>\d)_(?P<race>\d)|[\d_]{0,2})_\d{15,}.*")
GENDERS = {"0": "male", "1": "female"}
ETHNICITIES = {"0": "White", "1": "Black", "2": "Asian", "3": "Indian", "4": "Other"}


def read(folder: Folder) -> Iterator[Row]:
    for photo, name in folder.photos_named(NAME):
        yield {
            "path": photo,
            "age": int(name["age"]),
            "gender": GENDERS.get(name["gender"]),
            "ethnicity": ETHNICITIES.get(name["race"]),
        }


DATASET = Dataset(
    name="utkface",
    terms="non-commercial research only",
    layout="photos named like 25_0_1_20170116174525125.jpg.chip.jpg",
    recognises=lambda folder: folder.mostly_named(NAME),
    read=read,
)
