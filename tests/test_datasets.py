"""Each data set's layout: on made-up files, and on the real ones where they are at hand."""

import os
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ageest_cli.datasets.folder import Folder
from ageest_cli.datasets.ingest import ingest
from ageest_cli.datasets.registry import DATASETS, TERMS
from ageest_cli.errors import UsageError, UserError
from ageest_cli.scoring.groups import GROUP_RANGES

DATA_PAGE = Path(__file__).parent.parent / "docs" / "data.md"
ADIENCE = "user_id\toriginal_image\tface_id\tage\tgender\n" + "".join(
    f"7@N0\t{number}_o.jpg\t1\t{age}\t{gender}\n"
    for number, (age, gender) in enumerate(
        [("(8, 12)", "f"), ("(60, 100)", "m"), ("35", "u"), ("(38, 48)", ""), ("None", "")]
    )
)


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def inside(root, manifest):
    return [Path(path).relative_to(root).as_posix() for path in manifest["path"]]


NAMED = {
    "fgnet": (
        ("subject", "age"),
        {"images/001A43a.JPG": ("001", 43), "images/082a00.jpg": ("082", 0)},
    ),
    "utkface": (
        ("age", "gender", "ethnicity"),
        {
            "116_1_2_20170112220255503.jpg.chip.jpg": (116, "female", "Asian"),
            "24_0_1_20170116220224657 .jpg.chip.jpg": (24, "male", "Black"),
            "53__0_20170116184028385.jpg": (53, None, None),
            "55_0_0_20170116232725357jpg.chip.jpg": (55, "male", "White"),
            "61_1_20170109142408075.jpg.chip.jpg": (61, None, None),
        },
    ),
    "agedb": (
        ("subject", "age", "gender"),
        {
            "0_MariaCallas_35_f.jpg": ("MariaCallas", 35, "female"),
            "1_MariaCallas _40_f.jpg": ("MariaCallas", 40, "female"),
            "2_GeorgeBurns_100_m.jpg": ("GeorgeBurns", 100, "male"),
        },
    ),
    "afad": (
        ("subject", "age", "gender"),
        {
            "AFAD-Full/15/111/638660-1.jpg": ("638660", 15, "male"),
            "AFAD-Full/40/112/7-0.jpg": ("7", 40, "female"),
        },
    ),
    "morph": (
        ("subject", "age", "gender"),
        {"00013_00M19.JPG": ("00013", 19, "male"), "070081_2F36.JPG": ("070081", 36, "female")},
    ),
    "cacd": (
        ("subject", "age"),
        {
            "29_50_Cent_0001.jpg": ("50_Cent", 29),
            "45_Harry_Connick_Jr._0002.jpg": ("Harry_Connick_Jr.", 45),
        },
    ),
}


@pytest.mark.parametrize("name", NAMED)
def test_sets_labelled_by_file_name(tmp_path, name):
    columns, photos = NAMED[name]
    make(tmp_path, *photos, "Thumbs.db", "._001A02.JPG", "notes.csv")
    manifest = ingest(tmp_path)
    assert inside(tmp_path, manifest) == list(photos)
    assert manifest.select(columns).rows() == list(photos.values())
    assert set(manifest["dataset"]) == {name}


people = st.from_regex(r"[A-Z][a-zé]{1,6}(_[A-Z][a-z'-]{1,6}\.?){0,2}", fullmatch=True)


@given(age=st.integers(10, 99), number=st.integers(0, 999), person=people, male=st.booleans())
def test_a_file_name_fits_only_its_own_set_and_is_read_back(age, number, person, male):
    letter, gender = ("m", "male") if male else ("f", "female")
    padded = f"{number:03}"
    cases = {
        "fgnet": (f"{padded}A{age}b.JPG", padded, None),
        "all-age-faces": (f"{number + 7381 * male:05}A{age}.jpg", None, gender),
        "utkface": (f"{age}_{1 - male}_3_20170116174525{padded}.jpg.chip.jpg", None, gender),
        "agedb": (f"{number}_{person} _{age}_{letter}.jpg", person, gender),
        "afad": (f"{age}/{112 - male}/{number}-0.jpg", str(number), gender),
        "morph": (f"070{padded}_2{letter.upper()}{age}.JPG", f"070{padded}", gender),
        "cacd": (f"{age}_{person}_0{padded}.jpg", person, None),
    }
    for name, (file, *expected) in cases.items():
        folder = Folder(Path(__file__).parent)
        folder.photos, folder._listing = [Path("/set", file)], []
        assert [other for other in DATASETS if DATASETS[other].recognises(folder)] == [name]
        (row,) = DATASETS[name].read(folder)
        assert [row["age"], row.get("subject"), row.get("gender")] == [age, *expected]


def test_all_age_faces_takes_each_face_once(tmp_path):
    names = ("07380A80.jpg", "07381A02.jpg")
    originals = [f"original images/{name}" for name in names]
    make(tmp_path, *originals, *(f"aglined faces/{name}" for name in names), "image sets/val.txt")
    (tmp_path / "image sets/train.txt").write_text("07380A80.jpg 0\n")
    (tmp_path / "image sets/val.txt").write_text("07381A02.jpg 1\r\n", encoding="utf-16")
    manifest = ingest(tmp_path)
    assert inside(tmp_path, manifest) == originals
    assert manifest.select("age", "split", "gender").rows() == [
        (80, "train", "female"),
        (2, "test", "male"),
    ]
    aligned = ingest(tmp_path, photos=tmp_path / "aglined faces")
    assert inside(tmp_path, aligned) == [f"aglined faces/{name}" for name in names]


def test_fairface_mends_dates_and_keeps_its_lists_apart(tmp_path):
    make(tmp_path, "margin025/train/1.jpg", "margin025/val/1.jpg")
    header, val = "file,age,gender,race,service_test\n", tmp_path / "fairface_label_val.csv"
    ages = ["03-Sep", "9-Mar", "2024-09-03", "Oct-19", "10/19/2024", "more than 70"]
    val.write_text(header + "".join(f"val/1.jpg,{age},Male,Indian,TRUE\n" for age in ages))
    (tmp_path / "fairface_label_train.csv").write_text(header + "train/1.jpg,0-2,Female,White,\n")
    manifest = ingest(tmp_path)
    assert inside(tmp_path, manifest)[:2] == ["margin025/train/1.jpg", "margin025/val/1.jpg"]
    assert manifest.select("split", "gender", "ethnicity").rows()[:2] == [
        ("train", "female", "White"),
        ("test", "male", "Indian"),
    ]
    ranges = [(3, 9)] * 3 + [(10, 19)] * 2 + [(70, 100)]
    assert ingest(val).select("age_min", "age_max").rows() == ranges
    make(tmp_path, "margin125/val/1.jpg")
    with pytest.raises(UserError, match="--photos"):
        ingest(tmp_path)
    val.write_text(header + "val/1.jpg,-3,Male,Indian,TRUE\n")
    with pytest.raises(UserError, match="row 2: the age -3 is negative"):
        ingest(val, photos=tmp_path / "margin125")


def test_adience_labels(tmp_path):
    (tmp_path / "fold_3_data.txt").write_text(ADIENCE)
    (tmp_path / "fold_frontal_3_data.txt").write_text(ADIENCE)
    manifest = ingest(tmp_path)
    assert manifest.select("age", "age_min", "age_max", "official", "gender").rows() == [
        (None, 8, 13, True, "female"),
        (None, 60, 100, True, "male"),
        (35, None, None, False, None),
        (None, 38, 48, False, None),
        (None, None, None, False, None),
    ]
    assert manifest.select("subject", "fold").unique().rows() == [("1", 3)]
    make(tmp_path, "copy/fold_3_data.txt")
    with pytest.raises(UserError, match="list the same photos"):
        ingest(tmp_path)


def test_adience_photos_of_either_kind(ageest, tmp_path):
    (tmp_path / "fold_0_data.txt").write_text(ADIENCE)
    coarse = [f"faces/any/where/coarse_tilt_aligned_face.1.{n}_o.jpg" for n in range(5)]
    fine = [f"aligned/7@N0/landmark_aligned_face.1.{n}_o.jpg" for n in range(5)]
    assert inside(tmp_path, ingest(make(tmp_path, *coarse))) == coarse
    assert inside(tmp_path, ingest(make(tmp_path, *fine))) == fine
    chosen = ageest("ingest", tmp_path, "--photos", tmp_path / "faces")
    assert inside(tmp_path, pl.read_parquet(chosen.stdout)) == coarse


def test_appa_real(tmp_path):
    header = "file_name,num_ratings,apparent_age_avg,apparent_age_std,real_age\n"
    for part in ("train", "valid", "test"):
        make(tmp_path, f"{part}/004113.jpg", f"{part}/004113.jpg_face.jpg", f"gt_{part}.csv")
        (tmp_path / f"gt_avg_{part}.csv").write_text(header + "004113.jpg,39,26.23,4.0,29\n")
    manifest = ingest(tmp_path)
    assert inside(tmp_path, manifest) == [f"{p}/004113.jpg" for p in ("test", "train", "valid")]
    assert manifest.select("split", "age", "apparent_age").rows() == [
        (split, 29, 26.23) for split in ("test", "train", "validation")
    ]


def test_folders_named_by_age(tmp_path):
    photos = {
        "007/a.png": (7, None, None, None),
        "age_25_32/2019/b.HEIC": (None, 25, 32, None),
        "test/60+/c.jpg": (None, 60, 100, "test"),
        "train/ann/3–9/d.jpg": (None, 3, 9, "train"),
    }
    make(tmp_path, *photos, "unsorted/e.jpg")
    (tmp_path / "007" / "loop").symlink_to(tmp_path)
    notes = []
    manifest = ingest(tmp_path, note=notes.append)
    assert inside(tmp_path, manifest) == list(photos)
    assert manifest.select("age", "age_min", "age_max", "split").rows() == list(photos.values())
    assert notes[-1] == f"Photos left out: 1, such as {tmp_path / 'unsorted/e.jpg'}."


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "no known data set"),
        (["a.jpg", "b.jpg", "001A02.jpg"], "no known data set"),
        (["12/25/a.jpg"], "both 12 and 25 could be the age"),
        (["wiki_crop/wiki.mat", "wiki_crop/25/a.jpg"], "clean-imdbwiki"),
        (["a.csv", "b.xlsx", "~$b.xlsx"], "2 tables"),
        (["fold_0_data.txt", "001A02.jpg"], "adience and fgnet; choose one with --dataset"),
        ([os.fsdecode(b"25/caf\xe9.jpg")], "not UTF-8"),
    ],
)
def test_doubtful_folders_name_the_cause(tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        ingest(make(tmp_path, *files))


def test_a_layout_can_be_named(tmp_path):
    make(tmp_path, "a.jpg", "b.jpg", "001A02.jpg")
    assert ingest(tmp_path, "FGNET")["age"].to_list() == [2]
    with pytest.raises(UserError, match="should hold photos named like 070081"):
        ingest(tmp_path, "morph")
    with pytest.raises(UsageError, match="fgnet, morph"):
        ingest(tmp_path, "fg-net")
    with pytest.raises(UserError, match="does not exist"):
        ingest(tmp_path / "absent")


def test_the_data_page_has_every_set_with_its_terms():
    lines = DATA_PAGE.read_text("utf-8").splitlines()
    for name, terms in TERMS.items():
        assert any(f"`{name}`" in line and terms in line for line in lines), name


def test_the_data_pages_new_set_works(tmp_path, monkeypatch):
    module = {}
    exec(DATA_PAGE.read_text("utf-8").split("```python")[1].split("```")[0], module)
    monkeypatch.setitem(DATASETS, "yearbook", module["DATASET"])
    manifest = ingest(make(tmp_path, "p12-age17.jpg"))
    assert manifest.select("dataset", "subject", "age").rows() == [("yearbook", "12", 17)]


def test_real_fgnet(ageest, data):
    manifest = pl.read_parquet(ageest("ingest", data / "fgnet").stdout)
    assert (len(manifest), manifest["subject"].n_unique()) == (1002, 82)
    assert (manifest["age"].min(), manifest["age"].max()) == (0, 69)


def test_real_adience(data):
    manifest = ingest(data / "adience")
    assert Counter(manifest["fold"]) == dict(enumerate([4484, 3730, 3894, 3446, 3816]))
    official, others = manifest.filter("official"), manifest.filter(~pl.col("official"))
    assert len(official) == 17_393
    assert set(official.select("age_min", "age_max").rows()) == set(GROUP_RANGES)
    unlabelled = others.select(pl.coalesce("age", "age_min").is_null()).to_series()
    assert Counter(unlabelled) == {True: 748, False: 1229}


@pytest.mark.parametrize(
    ("name", "rows"), [("utkface", 204), ("all-age-faces", 40), ("fairface", 60)]
)
def test_real_samples(data, name, rows):
    notes = []
    assert len(ingest(data / name, note=notes.append)) == rows
    assert notes == [f"Read as {name}. Rows: {rows}. Subjects: unknown."]
