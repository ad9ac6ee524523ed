"""Adience: `fold_0_data.txt` to `fold_4_data.txt`, and two kinds of aligned photo."""

import re
from collections.abc import Iterator

from ageest_cli.datasets.ages import Label
from ageest_cli.datasets.dataset import Dataset, Row
from ageest_cli.datasets.folder import Folder
from ageest_cli.datasets.label_file import read_label_file
from ageest_cli.scoring.groups import GROUP_RANGES

LABELS = re.compile(r"fold_([0-4])_data\.txt", re.IGNORECASE)
COLUMNS = {"path": "original_image", "subject": "face_id", "age": "age"}
# Each kind's prefix and official folder. Where both are there in full, the first is taken.
KINDS = {"landmark_aligned_face": "aligned", "coarse_tilt_aligned_face": "faces"}
GROUPS = {Label(None, float(low), float(high)) for low, high in GROUP_RANGES}
MISWRITTEN = {Label(None, 8.0, 12.0): Label(None, 8.0, 13.0)}


def read(folder: Folder) -> Iterator[Row]:
    kind = max(KINDS, key=lambda kind: sum(photo.name.startswith(kind) for photo in folder.photos))
    for file, fold in folder.parts(LABELS):
        for record in read_label_file(file, COLUMNS):
            subject, label = record.cells["subject"], record.label()
            label = MISWRITTEN.get(label, label)
            photo = f"{kind}.{subject}.{record.path}"
            yield {
                "path": folder.find(photo)
                or folder.root.joinpath(KINDS[kind], record.cells.get("user_id", ""), photo),
                "subject": subject,
                **label._asdict(),
                "fold": int(fold),
                "official": label in GROUPS,
                "gender": record.gender,
            }


DATASET = Dataset(
    name="adience",
    terms="research use",
    layout="fold_0_data.txt to fold_4_data.txt",
    recognises=lambda folder: bool(folder.files_named(LABELS)),
    read=read,
)
