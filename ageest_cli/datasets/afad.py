"""AFAD: `15/111/638660-1.jpg` is person 638660, male, at 15."""

import re
from collections.abc import Iterator
from pathlib import Path

from ageest_cli.datasets.dataset import Dataset, Row
from ageest_cli.datasets.folder import Folder

PLACE = re.compile(r"(?P<age>\d\d)/(?P<gender>11[12])/(?P<subject>\d+)-\d+\.\w+")
GENDERS = {"111": "male", "112": "female"}


def _match(photo: Path) -> re.Match[str] | None:
    return PLACE.fullmatch("/".join(photo.parts[-3:]))


def read(folder: Folder) -> Iterator[Row]:
    for photo in folder.photos:
        if place := _match(photo):
            yield {
                "path": photo,
                "subject": place["subject"],
                "age": int(place["age"]),
                "gender": GENDERS[place["gender"]],
            }


DATASET = Dataset(
    name="afad",
    terms="academic research only",
    layout="photos in folders like 15/111/638660-1.jpg",
    recognises=lambda folder: folder.most_photos(_match),
    read=read,
)
