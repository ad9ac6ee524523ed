"""The bundled model: what it may have seen, and how it does on real faces."""

import io
import json

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageFilter

from ageest_cli import Estimator
from ageest_cli.runtime.age_model import BUNDLED_MODEL, read_header


def test_it_is_small_calibrated_and_not_trained_on_the_test_sets():
    header = read_header(BUNDLED_MODEL)
    assert BUNDLED_MODEL.stat().st_size <= 12e6
    assert header.calibration
    assert not {"fgnet", "adience"} & {data["name"] for data in header.trained_on}
    assert all(data["terms"] != "not stated" for data in header.trained_on)


def test_a_blurred_or_tiny_face_gets_a_wider_interval(data):
    estimator = Estimator.load(faces="largest", min_face="20%", threads=1)
    changes = (
        lambda photo: photo,
        lambda photo: photo.filter(ImageFilter.GaussianBlur(photo.width / 70)),
        lambda photo: photo.resize((40, 40 * photo.height // photo.width)),
    )
    widths = []
    for path in sorted((data / "fgnet" / "images").glob("*A[23]?.JPG"))[:60]:
        photo = Image.open(path).convert("RGB")
        found = [estimator.predict(change(photo)) for change in changes]
        if all(found):
            widths.append([faces[0].high - faces[0].low for faces in found])
    assert len(widths) >= 30
    sharp, blurred, tiny = np.mean(widths, 0)
    assert min(blurred, tiny) > 1.05 * sharp


def test_it_scores_fgnet_as_the_model_card_says(ageest, fgnet):
    scores = json.loads(ageest("eval", fgnet, "--json").stdout)
    assert scores["n"] == 1002
    assert scores["mae"] == pytest.approx(4.35, abs=0.1)


def test_wiki_test_folders_are_held_out_and_the_others_refused(ageest, data):
    wiki = pl.read_parquet(ageest("clean-imdbwiki", data / "imdb-wiki").stdout)

    def evaluate(folders, code):
        rows = io.BytesIO()
        wiki.filter(pl.col("path").str.contains(f"/{folders}/")).write_parquet(rows)
        return ageest("eval", "--json", stdin=rows.getvalue(), code=code)

    scores = json.loads(evaluate(r"0\d", 0).stdout)
    assert scores["n"] == 426 and scores["mae"] <= 5.3
    assert "aren't held out" in evaluate("17", 1).stderr
