"""FairFace: `fairface_label_{train,val}.csv`, with apparent ages in ranges."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from ageest_cli.datasets.ages import parse_age
from ageest_cli.datasets.dataset import Dataset, Row
from ageest_cli.datasets.folder import Folder

LABELS = re.compile(r"fairface_label_(train|val)\.csv", re.IGNORECASE)
SPLITS = {"train": "train", "val": "test"}
DATES = {"03-Sep": "3-9", "Oct-19": "10-19"}


def read(folder: Folder) -> Iterator[Row]:
    photos = {f"{photo.parent.name}/{photo.name}": photo for photo in folder.photos}
    for file, name in folder.files_named(LABELS):
        for row in csv.DictReader(file.read_text().splitlines()):
            yield {
                "path": photos.get(row["file"], Path(file.parent, row["file"])),
                **parse_age(DATES.get(row["age"], row["age"])),
                "split": SPLITS[name[1].lower()],
                "gender": row["gender"].lower(),
                "ethnicity": row["race"],
            }


DATASET = Dataset(
    name="fairface",
    terms="CC BY 4.0",
    layout="fairface_label_train.csv or fairface_label_val.csv",
    recognises=lambda folder: bool(folder.files_named(LABELS)),
    read=read,
)
