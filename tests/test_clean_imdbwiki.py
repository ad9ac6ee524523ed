"""Cleaning IMDB-WIKI."""

import io
import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.io import savemat

from ageest_cli.datasets.imdb_wiki import clean
from ageest_cli.errors import UserError


def mat(half, births, *, compress=True, **changes):
    count = len(births)
    fields = {
        "dob": [birth.toordinal() + 366 if birth else np.nan for birth in births],
        "photo_taken": np.full(count, 2010, np.uint16),
        "full_path": np.array([f"00/{n}_photo.jpg" for n in range(count)], object),
        "gender": np.resize([0, 1, np.nan], count),
        "face_score": np.full(count, 3.0),
        "second_face_score": np.full(count, np.nan),
    }
    if half == "imdb":
        fields["celeb_id"] = np.full(count, 6488, np.uint16)
    content = io.BytesIO()
    savemat(content, {half: fields | changes}, do_compression=compress)
    return content.getvalue()


def write_half(root, half, content, photos=()):
    folder = root / f"{half}_crop"
    (folder / "00").mkdir(parents=True, exist_ok=True)
    (folder / f"{half}.mat").write_bytes(content)
    for number in photos:
        (folder / "00" / f"{number}_photo.jpg").touch()
    return folder


ADULT = date(1980, 1, 1)


def test_each_rule_and_its_count(ageest, tmp_path):
    rows = {
        "no face": (date(2020, 1, 1), -np.inf, np.nan),
        "second face": (ADULT, 3, 1),
        "date missing": (None, 3, np.nan),
        "negative age": (date(2010, 7, 2), 3, np.nan),
        "age over 100": (date(1909, 7, 1), 3, np.nan),
        "face score too low": (ADULT, 0.9, np.nan),
        "photo missing": (ADULT, 3, np.nan),
        "newborn": (date(2010, 7, 1), 1, np.nan),
        "oldest": (date(1909, 7, 2), 3, np.nan),
    }
    births, first, second = zip(*rows.values(), strict=True)
    content = mat("wiki", births, face_score=first, second_face_score=second)
    write_half(tmp_path, "wiki", content, photos=[7, 8])
    dropped = tmp_path / "dropped.parquet"
    result = ageest("clean-imdbwiki", tmp_path, "--min-score", 1, "--dropped", dropped)
    kept = pl.read_parquet(result.stdout)
    assert kept.select("subject", "age", "gender").rows() == [("7", 0, "male"), ("8", 100, None)]
    assert pl.read_parquet(dropped)["reason"].to_list() == list(rows)[:7]
    assert re.findall(r" 1 dropped: (.*)", result.stderr) == list(rows)[:7]
    ageest("clean-imdbwiki", tmp_path, "--dropped", dropped, "-o", dropped, code=2)


def test_age_is_the_one_on_the_first_of_july(tmp_path):
    births = [date(1967, 1, 1) + timedelta(days) for days in range(4 * 366)]
    write_half(tmp_path, "wiki", mat("wiki", births))
    ages = [2010 - birth.year - ((birth.month, birth.day) > (7, 1)) for birth in births]
    assert clean(tmp_path, keep_missing=True).kept["age"].to_list() == ages


def test_either_half_or_both(tmp_path):
    def found(folder):
        return clean(folder).kept.select("dataset", "subject").rows()

    imdb = write_half(tmp_path, "imdb", mat("imdb", [ADULT]), photos=[0])
    assert found(tmp_path) == [("imdb", "6488")]
    wiki = write_half(tmp_path, "wiki", mat("wiki", [ADULT] * 2), photos=[1])
    assert found(tmp_path) == [("imdb", "6488"), ("wiki", "1")]
    assert (found(imdb), found(wiki)) == ([("imdb", "6488")], [("wiki", "1")])
    with pytest.raises(UserError, match="imdb_crop or wiki_crop"):
        clean(wiki / "00")


def test_labels_without_photos_point_to_the_flag(ageest, tmp_path):
    write_half(tmp_path, "wiki", mat("wiki", [ADULT]))
    assert "--keep-missing" in ageest("clean-imdbwiki", tmp_path, code=1).stderr


def with_unknown_number_type():
    """scipy looks the type up unchecked, and the process that reads this file dies."""
    content = mat("wiki", [ADULT] * 2, compress=False)
    two_doubles = b"\x09\0\0\0\x10\0\0\0"
    return content.replace(two_doubles, b"\x00\0\0\0\x10\0\0\0", 1)


DAMAGED = {
    "empty": b"",
    "web page": b"<html>Not found</html>" * 20,
    "cut off": mat("wiki", [ADULT] * 50)[:-60],
    "other variable": mat("faces", [ADULT]),
    "uneven fields": mat("wiki", [ADULT] * 2, gender=[1.0]),
    "text for numbers": mat("wiki", [ADULT], dob="soon"),
    "crashes scipy": with_unknown_number_type(),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_damaged_files_give_one_sentence(tmp_path, damage):
    write_half(tmp_path, "wiki", DAMAGED[damage])
    with pytest.raises(UserError, match=r"wiki\.mat is damaged"):
        clean(tmp_path)


def test_real_wiki(data):
    cleaned = clean(data / "imdb-wiki", keep_missing=True)
    assert len(cleaned.kept) == 40_161
    assert list(cleaned.counts.values()) == [18_016, 4_096, 0, 6, 49]
    ages = dict(cleaned.kept.select("subject", "age").rows())
    assert [ages[page] for page in ("10000217", "100012", "10002702")] == [28, 59, 51]
