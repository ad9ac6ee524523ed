"""Tables of labels, as people save them."""

import io
import zipfile
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from ageest_cli.datasets import sheets
from ageest_cli.datasets.ingest import ingest
from ageest_cli.errors import UserError

ROWS = [
    ["path", "age", "subject", "note"],
    ["photos/a.jpg", 25, "007", "=1+1"],
    ["photos/b.jpg", 25.5, "Hélène Muñoz", "<script>alert(1)</script>"],
    ["photos/c.jpg", "25–32", "ÅÄÖ åäö", ""],
    ["photos/d.jpg", "", "", "NA"],
    ["photos/e.jpg", 104, "007", "late"],
]


def text(rows=ROWS, delimiter=",", end="\n"):
    return "".join(delimiter.join(map(str, row)) + end for row in rows)


def workbook(**tables):
    content = io.BytesIO()
    options = {"strings_to_formulas": False, "default_date_format": "mmm-yy", "in_memory": True}
    with xlsxwriter.Workbook(content, options) as book:
        for name, rows in tables.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


def expected(folder):
    return pl.DataFrame(
        {
            "path": [str(folder / "photos" / f"{name}.jpg") for name in "abcde"],
            "dataset": folder.name,
            "subject": ["007", "Hélène Muñoz", "ÅÄÖ åäö", None, "007"],
            "age": [25.0, 25.5, None, None, 104.0],
            "age_min": [None, None, 25.0, None, None],
            "age_max": [None, None, 32.0, None, None],
            "note": ["=1+1", "<script>alert(1)</script>", None, "NA", "late"],
        }
    )


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        file = tmp_path / "labels [1].csv"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return ingest(file, **options)

    return run


SAVED = {
    "clean": text(),
    "tabs": text(delimiter="\t"),
    "bars": text(delimiter="|"),
    "semicolons and decimal commas": text(delimiter=";").replace("25.5", "25,5"),
    "Excel's separator line": "sep=;\n" + text(delimiter=";"),
    "spaces": text(delimiter=" , "),
    "all quoted": text([[f'"{cell}"' for cell in row] for row in ROWS]),
    "BOM": text().encode("utf-8-sig"),
    "Windows-1252": text(end="\r\n").encode("cp1252"),
    "UTF-16": text(delimiter="\t", end="\r\n").encode("utf-16"),
    "CRLF": text(end="\r\n"),
    "CR": text(end="\r"),
    "no last line end": text().rstrip(),
    "blank rows": "\n" + text(end="\n,,,\n\n"),
    "title": "Our photos, by age; 2024\nAge\n\n" + text(),
    "remarks and totals": text() + "# checked, twice\nTotal,154.5,,\nSource: the archive\n",
    "two files joined": text(ROWS[:3]) + "\ufeff" + text(ROWS[:1] + ROWS[3:]),
    "empty last columns": text(end=",,\n"),
    "pandas index": text([[n or "", *row] for n, row in enumerate(ROWS)]),
    "other order": text([row[::-1] for row in ROWS]),
    "backslashes": text().replace("photos/", ".\\photos\\"),
    "accents apart": text().replace("ñ", "n\u0303"),
    "file, Age, person": text([["file", "Age", "person", "note"], *ROWS[1:]]),
    "filename, AGE, identity": text([["filename", " AGE ", "identity", "note"], *ROWS[1:]]),
    "image, years, id": text([["Image", "Age (years)", "Subject ID", "note"], *ROWS[1:]]),
    "xlsx": workbook(about=[["Read me"]], empty=[], labels=[["Our photos"], [], *ROWS]),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_one_manifest(read, tmp_path, way):
    assert_frame_equal(read(SAVED[way]), expected(tmp_path))


def test_command_maps_columns_and_counts_what_is_lacking(ageest, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "a.jpg").touch()
    german = text([["Bild", "Alter", "person", "note"], *ROWS[1:]], ";").encode("cp1252")
    options = ("--column", "age=Alter", "--column", "path=bild")
    result = ageest("ingest", *options, stdin=german, cwd=tmp_path)
    assert_frame_equal(pl.read_parquet(result.stdout), expected(tmp_path))
    assert "Rows: 5. Subjects: 3." in result.stderr
    assert "without an age: 1." in result.stderr
    assert "photo is missing: 4," in result.stderr
    assert "NAME=HEADER" in ageest("ingest", "--column", "Alter", code=2).stderr


def test_command_fails_in_one_line_that_cannot_drive_the_terminal(ageest, tmp_path):
    file, output = tmp_path / "labels.csv", tmp_path / "out.parquet"
    file.write_text("path,age\na.jpg,\x1b[31mred\n")
    result = ageest("ingest", file, "-o", output, code=1)
    assert f"{file}, row 2: '\\x1b[31mred' is not an age" in result.stderr
    assert result.stderr.count("\n") == 1
    assert not output.exists()


def test_command_does_not_overwrite_the_table_in_its_folder(ageest, tmp_path):
    file = tmp_path / "labels.csv"
    file.write_text("path,age\na.jpg,3\n")
    assert "also an input" in ageest("ingest", tmp_path, "-o", file, code=2).stderr
    assert file.read_text() == "path,age\na.jpg,3\n"


REFUSED = {
    "row 4: the age '03-Sep' is a date": "Title\npath,age\n\na.jpg,03-Sep\n",
    "row 3: the age '2019-10-01 00:00:00' is a date": workbook(
        labels=[[], ["path", "age"], ["a.jpg", datetime(2019, 10, 1)]]
    ),
    "row 3: the age -4 is negative": "path,age\na.jpg,4\nb.jpg,-4\n",
    "row 2: the age 1987 is a birth year": "path,age\na.jpg,1987\n",
    "row 2: it has more cells than the header": "path,age\na.jpg,25,5\n",
    "row 2: it names no photo": "path,age\n,25\n",
    "row 2: a quoted cell": 'path,age\n"a.jpg,25\nb.jpg,26\n',
    "row 2: 'First' is not a fold": "path,age,fold\na.jpg,25,First\n",
    "row 2: 'spare' is not a split": "path,age,split\na.jpg,25,spare\n",
    "row 2: the range .* ends before": "path,age_min,age_max\na.jpg,30,20\n",
    "no column 'age' among 'path, Alter'.*--column age=": "path;Alter\na.jpg;25\n",
    "no column 'path'": "a.jpg,25\nb.jpg,26\n",
    "both 'file' and 'image' could be the path": "file,image,age\na.jpg,b.jpg,25\n",
    "two columns called 'note'": "path,age,note,note\na.jpg,25,a,b\n",
    "labels on one and two; choose one with --sheet": workbook(one=ROWS, two=ROWS),
    "gave no rows": "path,age\n",
    "is empty": "",
    "not text": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "a manifest already": b"PAR1\0\0",
    "damaged or locked workbook": workbook(labels=ROWS)[:900],
}


@pytest.mark.parametrize("message", REFUSED)
def test_doubtful_files_name_the_cause(read, message):
    with pytest.raises(UserError, match=rf"labels \[1\]\.csv.*{message}"):
        read(REFUSED[message])


def test_a_cell_in_the_far_corner_does_not_end_the_process(read):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["path", "age"])
        sheet.write("XFD1048576", "oops")
    with pytest.raises(UserError, match="stray cells"):
        read(content.getvalue())


def test_sheet_is_chosen(read):
    assert len(read(workbook(one=ROWS, two=ROWS[:3]), sheet="two")) == 2


def test_own_folds_splits_ranges_and_data_sets(read):
    rows = read(
        "path,Min Age,Max Age,Fold,Split,Gender,dataset\n"
        "/a.jpg,3,9,0,Train,F,mine\n"
        "/b.jpg,60,,1.0,val,Male,\n"
        "/c.jpg,,2,fold 2,TEST,other,mine\n"
        "/d.jpg,,,NA,,,mine\n"
    )
    assert rows.select("age_min", "age_max", "fold", "split", "gender").rows() == [
        (3, 9, 0, "train", "female"),
        (60, 100, 1, "validation", "male"),
        (0, 2, 2, "test", "other"),
        (None, None, None, None, None),
    ]
    assert rows.select("path", "dataset").row(0) == ("/a.jpg", "mine")
    assert rows["dataset"].null_count() == 0
    assert read("path,age,dataset\na.jpg,1,x", name="y")["dataset"].to_list() == ["y"]


def test_own_columns_never_pass_for_the_manifests(read):
    row = read("path,age,Alter,status,^n$\na.jpg,old,25,single,007\n", columns={"age": "Alter"})
    assert row.drop("path", "dataset", "subject", "age_min", "age_max").to_dicts() == [
        {"age": 25, "source_age": "old", "source_status": "single", "^n$": "007"}
    ]


def test_photos_are_searched_for_only_when_asked(read, tmp_path):
    photo = tmp_path / "images" / "2024" / "A.JPG"
    photo.parent.mkdir(parents=True)
    photo.touch()
    labels = "file,age\na.jpg,3\n"
    assert read(labels)["path"][0] == str(tmp_path / "a.jpg")
    assert read(labels, photos=tmp_path / "images")["path"][0] == str(photo)
    assert ingest(tmp_path)["age"].to_list() == [3]
    (tmp_path / "images" / "a.jpg").touch()
    with pytest.raises(UserError, match=r"a\.jpg could be"):
        read(labels, photos=tmp_path / "images")


def test_long_tables_keep_order_and_types(read):
    rows = [[f"{n}.jpg", n % 90, ""] for n in range(20_000)] + [["last.jpg", "3-9", "007"]]
    manifest = read(text([["path", "age", "note"], *rows]))
    assert manifest["age"].to_list() == [n % 90 for n in range(20_000)] + [None]
    assert manifest.select("age_max", "note").row(-1) == (9, "007")


def test_size_limit_holds_for_text_and_for_unpacked_workbooks(read, tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(257 * 10**6)
    with pytest.raises(UserError, match="holds 257 MB, and a label file may hold 256 MB"):
        ingest(tmp_path / "huge.csv")
    monkeypatch.setattr(sheets, "MAX_LABEL_BYTES", 10**6)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2 * 10**6))
    with pytest.raises(UserError, match="holds 2 MB"):
        read(packed.getvalue())


@given(changes=st.dictionaries(st.integers(0, 150), st.sampled_from(b'\0\n\r",;\\/-e\xe9\xff')))
def test_damaged_text_gives_rows_or_a_sentence(tmp_path_factory, changes):
    file = tmp_path_factory.getbasetemp() / "damaged.csv"
    file.write_bytes(bytes(changes.get(at, byte) for at, byte in enumerate(text().encode())))
    try:
        assert ingest(file)["path"].str.starts_with("/").all()
    except UserError as error:
        assert str(error).startswith(str(file))


def test_train_and_test_folders_of_one_set_share_their_subjects(ageest, tmp_path):
    for part in ("train", "Test"):
        (tmp_path / "staff" / part).mkdir(parents=True)
        labels = tmp_path / "staff" / part / "labels.csv"
        labels.write_text("file,age,person\na.jpg,30,ann\n")
        (labels.parent / "a.jpg").touch()
        assert pl.read_parquet(ageest("ingest", labels).stdout)["dataset"].to_list() == ["staff"]
