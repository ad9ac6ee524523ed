"""`ageest show`."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from safetensors.numpy import save_file

from ageest_cli.errors import UserError
from ageest_cli.reports.contact_sheet import contact_sheet
from ageest_cli.reports.summary import summarise
from ageest_cli.runtime.age_model import is_model
from ageest_cli.schema import HEADER_KEY, Architecture, Framing, Header


@pytest.fixture(scope="module")
def folder(demo_photo, tmp_path_factory):
    """Two manifests without crops. The photos a, b and c are copies of one."""
    folder = tmp_path_factory.mktemp("show")
    shutil.copy(demo_photo, folder / "a.jpg")
    shutil.copy(demo_photo, folder / "b\x1b[2J.jpg")
    Image.open(demo_photo).resize((256, 300)).save(folder / "c.png")
    Image.open(demo_photo).rotate(180).save(folder / "d.jpg")
    first = {
        "path": ["a.jpg", "b\x1b[2J.jpg", "d.jpg", "gone.jpg"],
        "subject": ["x", "y", "z", None],
        "age": [21, 24, None, None],
        "age_min": [None, None, 3, None],
        "age_max": [None, None, 12, None],
        "split": ["train", "test", "train", None],
    }
    pl.DataFrame(first).write_parquet(folder / "first.parquet")
    second = {"path": ["c.png", "d.jpg"], "subject": ["x", "w"], "age": [104, 9]}
    pl.DataFrame(second).write_parquet(folder / "second.parquet")
    return folder


def test_counts_ages_duplicates_and_overlap(ageest, folder):
    result = ageest("show", "first.parquet", "second.parquet", "--json", cwd=folder)
    summary = json.loads(result.stdout)
    first, second = summary["manifests"]
    counts = ("rows", "subjects", "exact_labels", "range_labels", "unlabelled")
    assert [first[key] for key in counts] == [4, 3, 2, 1, 1]
    assert first["split"] == {"test": 1, "train": 2, "none": 1}
    assert first["ages"] == {"0-4": 0.2, "5-9": 0.5, "10-14": 0.3, "15-19": 0, "20-24": 2}
    assert second["ages"]["100+"] == 1
    found = first["duplicates"]
    counts = ("identical_groups", "identical_conflicting", "groups", "rows", "on_two_sides")
    assert [found[key] for key in counts] == [1, 1, 1, 2, 1]
    assert found["members"][0]["labels"] == [[21, 21], [24, 24]]
    assert second["duplicates"]["groups"] == 0
    (overlap,) = summary["overlaps"]
    assert [overlap[key] for key in ("identical_photos", "rows_with_a_copy", "subjects")] == [
        1,
        2,
        1,
    ]


def test_text_and_contact_sheet_from_a_pipe(ageest, folder, tmp_path):
    aligned = ageest("detect-align", folder / "first.parquet").stdout
    text = ageest("show", "--sheet", tmp_path / "sheet.png", stdin=aligned).stdout.decode()
    lines = [line.split() for line in text.splitlines()]
    assert ["unreadable", "1"] in lines
    assert ["20-24", "2", "#" * 40] in lines
    assert "b\\x1b[2J.jpg" in text
    assert "\x1b" not in text
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    assert sheet.shape == (128, 3 * 112, 3)
    _, second, third = np.split(sheet, 3, axis=1)
    assert second[:112].std() > 30
    assert (second[:112] == third[:112]).all()  # the same face, under different labels
    assert (second[112:] != third[112:]).any()


def test_a_sheet_needs_crops(folder):
    with pytest.raises(UserError, match="ageest detect-align"):
        contact_sheet(pl.scan_parquet(folder / "first.parquet"), 10)


def test_a_checkpoint_from_a_pipe(ageest, tmp_path):
    net = Architecture("resnet18", "soft", (), 0, 96, Framing("box", 1), "backbone", "mean")
    data = {"name": "utkface", "role": "training", "faces": 1234, "terms": "research only"}
    header = Header("mine", net, recipe={"epochs": 3}, trained_on=[data])
    save_file({"seen": np.arange(7)}, tmp_path / "model", {HEADER_KEY: header.to_json()})
    text = ageest("show", stdin=(tmp_path / "model").read_bytes()).stdout.decode()
    assert "utkface (training, 1234 faces): research only" in text
    assert ["backbone", "resnet18"] in [line.split() for line in text.splitlines()]
    (model,) = summarise([], [], [tmp_path / "model"])["models"]
    assert (model["name"], model["seen_keys"]) == ("mine", 7)


def test_a_pickle_is_refused_unexecuted(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    (file := tmp_path / "weights").write_bytes(pickle.dumps(Trap()))
    assert is_model(file)
    with pytest.raises(UserError, match="pickle"):
        summarise([], [], [file])
    assert not (tmp_path / "executed").exists()


def test_a_users_own_status_is_kept_and_hides_no_copies(ageest, demo_photo, tmp_path):
    paths = [str(shutil.copy(demo_photo, tmp_path / name)) for name in ("a.jpg", "b.jpg")]
    pl.DataFrame({"path": paths, "status": "approved"}).write_parquet(own := tmp_path / "own.pq")
    (summary,) = json.loads(ageest("show", "--json", own).stdout)["manifests"]
    assert summary["duplicates"]["identical_groups"] == 1
    ageest("detect-align", own, "-o", aligned := tmp_path / "aligned.pq")
    assert pl.read_parquet(aligned)["source_status", "status"].rows() == [("approved", "ok")] * 2
    assert "Only some rows have crops" in ageest("show", own, aligned).stderr
    assert "a name for text" in ageest("make-folds", own, "-o", tmp_path / "f.csv", code=2).stderr
