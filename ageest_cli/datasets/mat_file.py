"""The fields of `imdb.mat` or `wiki.mat` as plain columns. This runs in a child process."""

from pathlib import Path
from typing import Any

import numpy as np

_NUMBERS = ("dob", "photo_taken", "gender", "face_score", "second_face_score")


def read_fields(file: Path) -> dict[str, Any]:
    from scipy.io import loadmat  # the parent only names this function, and needn't wait for scipy

    half = file.stem
    with file.open("rb") as content:
        struct = loadmat(content, variable_names=[half])[half][0, 0]
    numbers = (*_NUMBERS, "celeb_id") if half == "imdb" else _NUMBERS
    fields: dict[str, Any] = {name: struct[name].astype(np.float64).ravel() for name in numbers}
    fields["full_path"] = [str(path.item()) for path in struct["full_path"].ravel()]
    if len({len(column) for column in fields.values()}) > 1:
        raise ValueError("the fields differ in length")
    return fields
