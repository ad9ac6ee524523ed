"""CACD: `45_Harry_Connick_Jr._0002.jpg` is Harry Connick Jr. at 45."""

import re
from collections.abc import Iterator

from ageest_cli.datasets.dataset import Dataset, Row
from ageest_cli.datasets.folder import Folder

NAME = re.compile(r"(?P<age>\d\d)_(?P<subject>.*[^\W\d_].*)_\d{4}")


def read(folder: Folder) -> Iterator[Row]:
    for photo, name in folder.photos_named(NAME):
        yield {"path": photo, "subject": name["subject"], "age": int(name["age"])}


DATASET = Dataset(
    name="cacd",
    terms="research use",
    layout="photos named like 45_Harry_Connick_Jr._0002.jpg",
    recognises=lambda folder: folder.mostly_named(NAME),
    read=read,
)
