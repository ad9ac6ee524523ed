"""APPA-REAL: `gt_avg_{train,valid,test}.csv`, with a real and an apparent age for each photo."""

import re
from collections.abc import Iterator

from ageest_cli.datasets.dataset import Dataset, Row
from ageest_cli.datasets.folder import Folder
from ageest_cli.datasets.label_file import read_label_file
from ageest_cli.datasets.vocabulary import SPLITS

LABELS = re.compile(r"gt_avg_(train|valid|test)\.csv", re.IGNORECASE)
COLUMNS = {"path": "file_name", "age": "real_age", "apparent_age": "apparent_age_avg"}


def read(folder: Folder) -> Iterator[Row]:
    for file, part in folder.parts(LABELS):
        for record in read_label_file(file, COLUMNS):
            yield {
                "path": folder.locate(f"{part}/{record.path}"),
                "age": record.label().age,
                "split": SPLITS[part],
                "apparent_age": record.label(record.cells["apparent_age"]).age,
            }


DATASET = Dataset(
    name="appa-real",
    terms="research use",
    layout="gt_avg_train.csv, gt_avg_valid.csv or gt_avg_test.csv",
    recognises=lambda folder: bool(folder.files_named(LABELS)),
    read=read,
)
