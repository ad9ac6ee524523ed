"""IMDB-WIKI: `imdb.mat` and `wiki.mat`, cleaned by the rules of Doždor et al."""

import os
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.io import loadmat

from ageest_cli.errors import UserError
from ageest_cli.schema import MAX_AGE

HALVES = ("imdb", "wiki")
_MATLAB_DAY_OF_1970 = date(1970, 1, 1).toordinal() + 366


def clean(folder: Path, *, keep_missing: bool, min_score: float | None) -> pl.DataFrame:
    """Every row of the halves in `folder`, with the `reason` to drop it, or null to keep it."""
    halves = [_read_half(file) for file in _label_files(folder)]
    if not halves:
        raise UserError(
            f"{folder} holds no imdb.mat or wiki.mat; name the folder with imdb_crop or wiki_crop."
        )
    table = pl.concat(halves)
    score, age = pl.col("face_score"), pl.col("age")
    rules = {
        "no face": ~score.is_finite(),
        "second face": pl.col("second_face_score").is_not_nan(),
        "negative age": age < 0,
        f"age over {MAX_AGE}": age > MAX_AGE,
    }
    if min_score is not None:
        rules["low face score"] = score < min_score
    if not keep_missing:
        rules["photo missing"] = pl.lit(pl.Series([not os.path.isfile(p) for p in table["path"]]))
    reason = pl.coalesce(pl.when(broken).then(pl.lit(rule)) for rule, broken in rules.items())
    return table.with_columns(reason=reason.cast(pl.Enum(list(rules)))).drop("second_face_score")


def _label_files(folder: Path) -> Iterator[Path]:
    for half in HALVES:
        places = (folder / f"{half}_crop", folder / half, folder)
        files = [file for place in places if (file := place / f"{half}.mat").is_file()]
        yield from files[:1]


def _read_half(file: Path) -> pl.DataFrame:
    half = file.stem
    fields = loadmat(file)[half][0, 0]

    def column(name: str) -> Any:
        return fields[name].ravel()

    names = pl.Series([str(name[0]) for name in column("full_path")])
    table = pl.DataFrame(
        {
            "path": f"{file.parent.resolve()}{os.sep}" + names,
            "dataset": half,
            "subject": pl.Series(column("celeb_id")).cast(pl.Int64).cast(pl.String)
            if half == "imdb"
            else names.str.extract(r"(\d+)_[^/]*$"),
            "age": _age_on_first_of_july(column("dob"), column("photo_taken")),
            "gender": pl.Series(column("gender"), dtype=pl.Float64).replace_strict(
                {0.0: "female", 1.0: "male"}, default=None
            ),
            "face_score": column("face_score"),
            "second_face_score": column("second_face_score"),
        }
    )
    return table


def _age_on_first_of_july(birth_day: Any, year: Any) -> Any:
    born = (birth_day.astype(np.int64) - _MATLAB_DAY_OF_1970).astype("datetime64[D]")
    # Whoever has a birthday by 1 July was, on the day before, still in the first half of the year.
    months = (born - 1).astype("datetime64[M]").astype(np.int64)
    return (year.astype(np.int64) - 1970 - (months + 6) // 12).astype(float)
