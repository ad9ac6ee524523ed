"""Copies of a photo are found, and nothing else is."""

import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageEnhance
from scipy.ndimage import gaussian_filter

from ageest_cli.errors import UserError
from ageest_cli.protocols.duplicates import copy_groups, with_groups
from ageest_cli.protocols.fingerprints import with_fingerprints
from ageest_cli.protocols.likeness import SIDE


@pytest.fixture(scope="module")
def photos(demo_photo, tmp_path_factory):
    """Five copies of one photo, its mirror image, two blank pages and a missing file."""
    folder = tmp_path_factory.mktemp("copies")
    photo = Image.open(demo_photo)
    shutil.copy(demo_photo, folder / "0.jpg")
    shutil.copy(demo_photo, folder / "1.jpg")
    photo.save(folder / "2.jpg", quality=30)
    photo.resize((280, 328)).save(folder / "3.png")
    ImageEnhance.Brightness(photo.convert("L")).enhance(0.8).save(folder / "4.webp")
    photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / "5.jpg")
    Image.new("L", (99, 99), 255).save(folder / "6.png")
    Image.new("L", (80, 80), 255).save(folder / "7.png")
    paths = [*sorted(folder.iterdir()), folder / "missing.jpg"]
    return pl.DataFrame({"path": list(map(str, paths)), "age": 30.0})


def pictures(count):
    noise = np.random.default_rng(0).normal(size=(count, SIDE, SIDE))
    return 128 + 100 * gaussian_filter(noise, (0, 1, 1))


def rows_of(thumbnails):
    pixels = thumbnails.clip(0, 255).astype(np.uint8)
    return pl.DataFrame({"fingerprint": [b"c" + each.tobytes() for each in pixels]})


def test_copies_are_found_from_photos_and_from_crops(ageest, photos, tmp_path):
    expected = [0, 0, 0, 0, 0, 1, 2, 3, 4]
    before = with_groups(photos)
    assert before["group"].to_list() == expected
    assert before["photo_hash"].n_unique() == 8

    before.drop("group").write_parquet(tmp_path / "photos.parquet")
    aligned = pl.read_parquet(ageest("detect-align", tmp_path / "photos.parquet").stdout)
    after = with_groups(aligned)
    assert after["group"].to_list() == expected
    assert after["fingerprint"][0] != before["fingerprint"][0]

    # Stored fingerprints are used as they are, whichever rows are left.
    undecodable = after.with_columns(crop=pl.when(pl.col("crop").is_not_null()).then(b"?"))
    assert with_groups(undecodable[[5, 3, 2]])["group"].to_list() == [0, 1, 1]
    with pytest.raises(UserError, match="damaged crop"):
        with_fingerprints(undecodable.drop("fingerprint"))


def test_every_copy_among_thousands_is_found_and_nothing_else():
    originals = pictures(4000)
    copies = 0.9 * originals[:300] + np.random.default_rng(1).normal(0, 3, (300, SIDE, SIDE))
    groups = copy_groups(rows_of(np.concatenate([originals, copies])))
    assert groups.tolist() == [*range(4000), *range(300)]


def test_look_alikes_do_not_chain_but_true_copies_do():
    walk = [(steps := pictures(200) - 128)[0]]
    for step in steps[1:]:
        walk.append(0.955 * walk[-1] + (1 - 0.955**2) ** 0.5 * step)
    assert 1 < np.bincount(copy_groups(rows_of(128 + np.array(walk)))).max() <= 8
    resaved = pictures(1) + np.random.default_rng(1).normal(0, 1, (200, SIDE, SIDE))
    assert not copy_groups(rows_of(resaved)).any()


def test_only_a_certain_copy_overrules_both_subjects_and_folds():
    one, other = pictures(2) - 128
    probable, certain = (rows_of(128 + np.array([one, one + mix * other])) for mix in (0.33, 0.05))
    apart = pl.DataFrame({"subject": ["a", "b"], "fold": [0, 1]})
    assert with_groups(probable.hstack(apart.drop("fold")))["group"].to_list() == [0, 0]
    assert with_groups(probable.hstack(apart))["group"].to_list() == [0, 1]
    assert with_groups(certain.hstack(apart))["group"].to_list() == [0, 0]


def test_faces_of_one_photo_stay_together_without_being_copies():
    rows = rows_of(pictures(2)).with_columns(photo_hash=pl.lit("a"), face=pl.Series([0, 1]))
    assert with_groups(rows)["group"].to_list() == [0, 0]
    assert copy_groups(rows).tolist() == [0, 1]
