"""FairFace: `fairface_label_{train,val}.csv`, with apparent ages in ranges."""

import re
from collections.abc import Iterator

from ageest_cli.datasets.ages import AgeError, DateInsteadOfAgeError, Label, parse_age
from ageest_cli.datasets.dataset import Dataset, Row
from ageest_cli.datasets.folder import Folder
from ageest_cli.datasets.label_file import Record, read_label_file
from ageest_cli.datasets.vocabulary import TRAIN_AND_VAL

LABELS = re.compile(r"fairface_label_(train|val)\.(csv|xlsx)", re.IGNORECASE)
# The two ranges that spreadsheets take for dates, in whichever order and language.
RANGES_AS_DATES = ((3, 9), (10, 19))


def read(folder: Folder) -> Iterator[Row]:
    for file, part in folder.parts(LABELS):
        for record in read_label_file(file, {"ethnicity": "race"}):
            yield {
                "path": folder.locate(record.path),
                **_label(record)._asdict(),
                "split": TRAIN_AND_VAL[part],
                "gender": record.gender,
                "ethnicity": record.cells["ethnicity"] or None,
            }


def _label(record: Record) -> Label:
    try:
        return parse_age(record.cells["age"])
    except AgeError as error:
        numbers = set(map(int, re.findall(r"\d{1,4}", record.cells["age"])))
        for low, high in RANGES_AS_DATES:
            if isinstance(error, DateInsteadOfAgeError) and numbers & {low, high}:
                return Label(None, float(low), float(high))
        raise record.error(error) from error


DATASET = Dataset(
    name="fairface",
    terms="CC BY 4.0",
    layout="fairface_label_train.csv or fairface_label_val.csv",
    recognises=lambda folder: bool(folder.files_named(LABELS)),
    read=read,
)
