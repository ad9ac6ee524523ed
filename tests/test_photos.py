"""Photos as users bring them: every kind goes through one run of `predict`."""

import io
import json
import random
import struct
import zlib
from collections import Counter

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw, ImageOps
from pillow_heif import register_heif_opener

from ageest_cli import Estimator, UserError
from ageest_cli.inference.sources import photo_paths

# For each EXIF orientation, what a camera does to the upright picture before it stores it.
STORED_AS = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.transpose(1, 0, 2),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].transpose(1, 0, 2),
    8: lambda a: np.rot90(a, -1),
}
ORIENTED = [f"exif{n}.jpg" for n in STORED_AS] + [
    f"exif6.{s}" for s in ("png", "tif", "webp", "heic")
]
LOSSLESS = [
    "rgba.png",
    "cmyk.tif",
    "plain.bmp",
    "plain.jp2",
    "png-named.JPG",
    "no-suffix",
    "bad-exif.png",
]
LOSSY = [
    "cmyk.jpg",
    "progressive.jpg",
    "two.mpo",
    "plain.webp",
    "plain.avif",
    "plain.heic",
    "palette.png",
    "plain.gif",
]
GREYS = ["grey.png", "grey-alpha.png", "grey16.png", "grey16.tif", "grey16.pgm"]
TURNS = [-45, -25, 25, 45, 90, 180, 270]
FACELESS = ["1x1.png", "12x12.png", "strip.png", "blank.png", "text.png", "landscape.jpg"]
BROKEN = {
    "empty.jpg": "is empty",
    "cut.jpg": "cut off",
    "cut.png": "cut off",
    "words.jpg": "not a photo",
    "link.jpg": "No such file",
}
NAMES = ["a b.png", "[red]x[1].png", "é ñ 顔.png", "-dash.png"]
GROUP = [(0, 0, 1.0), (520, 20, 0.5), (800, 40, 0.25), (560, 380, 0.35), (850, 400, 0.22)]


def png_claiming(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT") + chunk(b"IEND")


def quality(name):
    return {} if name.endswith(".tif") else {"quality": 95}


def make_twins(folder, photo):
    register_heif_opener()
    for name in ORIENTED:
        exif = Image.Exif()
        exif[274] = int(name[4])
        stored = Image.fromarray(STORED_AS[exif[274]](np.asarray(photo)))
        stored.save(folder / name, exif=exif.tobytes(), **quality(name))
    for name in ["upright.png", *NAMES, *(n for n in LOSSLESS + LOSSY if n.startswith("plain"))]:
        photo.save(folder / name, **quality(name))
    for name in ("png-named.JPG", "no-suffix"):
        photo.save(folder / name, "PNG")
    photo.save(folder / "bad-exif.png", exif=b"Exif\0\0 not a TIFF header")
    photo.convert("RGBA").save(folder / "rgba.png")
    photo.convert("CMYK").save(folder / "cmyk.tif")
    photo.convert("CMYK").save(folder / "cmyk.jpg", quality=95)
    photo.quantize().save(folder / "palette.png")
    photo.save(folder / "progressive.jpg", progressive=True, quality=95)
    for name in ("two.mpo", "two.tif"):
        second = Image.new("RGB", (64, 64))
        photo.save(folder / name, save_all=True, append_images=[second], **quality(name))
    grey = photo.convert("L")
    grey.convert("RGB").save(folder / "grey-twin.png")
    grey.save(folder / "grey.png")
    grey.convert("LA").save(folder / "grey-alpha.png")
    for name in GREYS[2:]:
        Image.fromarray(np.asarray(grey).astype(np.uint16) * 257).save(folder / name)
    hidden = photo.convert("RGBA")
    hidden.putalpha(0)
    hidden.save(folder / "transparent.png")


def make_scenes(folder, photo):
    for turn in TURNS:
        photo.rotate(-turn, Image.Resampling.BICUBIC, expand=True).save(folder / f"turn{turn}.png")
    photo.crop((165, 120, 360, 330)).save(folder / "filled.png")
    photo.crop((140, 95, 385, 340)).resize((112, 112)).save(folder / "chip.png")
    photo.resize((6400, 7500), Image.Resampling.BILINEAR).save(folder / "48mp.jpg", quality=92)
    group = Image.new("RGB", (1000, 620), "tan")
    for x, y, scale in GROUP:
        group.paste(ImageOps.scale(photo, scale), (x, y))
    group.save(folder / "group.png")
    for name, size in (("1x1", (1, 1)), ("12x12", (12, 12)), ("strip", (3000, 2))):
        photo.resize(size).save(folder / f"{name}.png")
    page = Image.new("RGB", (600, 800), "white")
    page.save(folder / "blank.png")
    ImageDraw.Draw(page).text(
        (9, 9), "Sphinx of black quartz, judge my vow. 0o0\n" * 24, "black", font_size=28
    )
    page.save(folder / "text.png")
    noise = np.random.default_rng(0)
    octaves = (
        Image.fromarray(noise.integers(256, size=(n, n, 3), dtype="u1")) for n in (3, 9, 27, 81)
    )
    hills = np.mean([each.resize((900, 600)) for each in octaves], axis=0)
    Image.fromarray(hills.astype("u1")).save(folder / "landscape.jpg")


def make_broken(folder):
    (folder / "empty.jpg").touch()
    (folder / "cut.jpg").write_bytes((folder / "exif1.jpg").read_bytes()[:20_000])
    (folder / "cut.png").write_bytes((folder / "upright.png").read_bytes()[:20_000])
    (folder / "words.jpg").write_text("not a picture")
    (folder / "link.jpg").symlink_to("nowhere.jpg")
    (folder / "huge.png").write_bytes(png_claiming(15_000, 14_000))
    (folder / "large.png").write_bytes(png_claiming(14_000, 14_000))
    for name in (".DS_Store", "Thumbs.db", "notes.txt", "a.pdf", "b.PDF"):
        (folder / name).write_text("junk")
    (folder / "._x.jpg").write_bytes(b"\0\5\x16\7")
    (folder / "raw.NEF").write_bytes((folder / "cmyk.tif").read_bytes())
    (folder / "sub").mkdir()
    (folder / "sub" / "loop").symlink_to(folder)
    (folder / "sub" / "again.png").symlink_to(folder / "upright.png")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, demo_photo):
    folder, photo = tmp_path_factory.mktemp("photos"), Image.open(demo_photo).convert("RGB")
    make_twins(folder, photo)
    make_scenes(folder, photo)
    make_broken(folder)
    return folder


@pytest.fixture(scope="module")
def run(ageest, folder):
    return ageest("predict", folder)


@pytest.fixture(scope="module")
def rows(run, folder):
    by_name = {}
    for row in map(json.loads, run.stdout.splitlines()):
        by_name.setdefault(row["path"].removeprefix(f"{folder}/"), []).append(row)
    return by_name


def face(rows, name):
    (row,) = rows[name]
    assert row["status"] == "ok", row
    return row


def mean_gap(rows, names, twin="upright.png"):
    ages = np.array([face(rows, name)["predicted_age"] for name in names])
    return np.abs(ages - face(rows, twin)["predicted_age"]).mean()


@pytest.mark.parametrize("name", ORIENTED + LOSSLESS + LOSSY + GREYS + NAMES)
def test_the_box_is_that_of_the_upright_rgb_twin(rows, name):
    assert face(rows, name)["box"] == pytest.approx(face(rows, "upright.png")["box"], abs=12)


def test_lossless_twins_have_the_same_age(rows):
    assert mean_gap(rows, [*LOSSLESS, "exif6.png", "exif6.tif", "two.tif"]) == 0
    assert mean_gap(rows, GREYS, "grey-twin.png") == 0


@pytest.mark.parametrize(
    "names", [ORIENTED, LOSSY, ["48mp.jpg"], ["turn90.png", "turn180.png", "turn270.png"]]
)
def test_compressed_resized_and_turned_twins_have_the_same_age(rows, names):
    assert mean_gap(rows, names) <= 1


def test_boxes_are_in_pixels_of_the_full_size_photo(rows):
    small = np.divide(face(rows, "48mp.jpg")["box"], 12.5)
    assert small == pytest.approx(face(rows, "upright.png")["box"], abs=12)


@pytest.mark.parametrize("turn", TURNS)
def test_turned_and_tilted_heads_are_levelled(rows, turn):
    def eye_line(name):
        x1, y1, x2, y2 = face(rows, name)["landmarks"][:4]
        return complex(x2 - x1, y2 - y1)

    found = eye_line(f"turn{turn}.png") / eye_line("upright.png")
    assert abs(np.angle(found / np.exp(1j * np.radians(turn)), deg=True)) < 5
    assert abs(found) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("name", "side"), [("filled.png", 195), ("chip.png", 112)])
def test_a_face_that_fills_the_frame_is_found(rows, name, side):
    x1, _, x2, _ = face(rows, name)["box"]
    assert x2 - x1 > 0.6 * side


@pytest.mark.parametrize("name", [*FACELESS, "transparent.png"])
def test_no_face_and_no_age(rows, name):
    assert [(row["status"], row["predicted_age"]) for row in rows[name]] == [("no_face", None)]


def test_a_group_has_a_row_for_each_face_largest_first(rows):
    box = np.array(face(rows, "upright.png")["box"])
    by_size = sorted(GROUP, key=lambda place: -place[2])
    assert len(rows["group.png"]) == len(GROUP)
    for index, (row, (x, y, scale)) in enumerate(zip(rows["group.png"], by_size, strict=True)):
        assert (row["face"], row["faces_in_photo"]) == (index, len(GROUP))
        assert row["box"] == pytest.approx(box * scale + [x, y, x, y], abs=20 * scale)


@pytest.mark.parametrize(("name", "cause"), BROKEN.items())
def test_a_broken_file_is_a_row_and_a_line_with_the_cause(run, rows, name, cause):
    (row,) = rows[name]
    assert (row["status"], row["predicted_age"]) == ("unreadable", None)
    assert name in row["error"] and cause in row["error"] and row["error"] in run.stderr


def test_the_limit_on_pixels_is_200_million(rows):
    assert rows["huge.png"][0]["status"] == "too_large"
    assert rows["large.png"][0]["status"] == "unreadable"  # within the limit, but it has no pixels


def test_pages_of_text_show_no_faces():
    chance, estimator = random.Random(0), Estimator.load()
    for size in (14, 20, 28, 40) * 3:
        lines = ("".join(chance.choices("etaoinshrdlu gp0,.  ", k=90)) for _ in range(50))
        page = Image.new("L", (600, 800), "white")
        ImageDraw.Draw(page).text((9, 9), "\n".join(lines), "black", font_size=size)
        assert estimator.predict(page) == []


def test_further_pages_are_reported(run):
    assert "first of 2 pages" in run.stderr and "two.tif" in run.stderr


def test_a_folder_gives_each_photo_once_in_order_and_counts_the_rest(run, rows, folder):
    others = {".DS_Store", "._x.jpg", "Thumbs.db", "notes.txt", "a.pdf", "b.PDF", "raw.NEF", "sub"}
    assert list(rows) == sorted({path.name for path in folder.iterdir()} - others)
    assert all(count in run.stderr for count in ("2 .pdf", "1 .nef", "1 .txt", "1 .db"))
    assert "Warning" not in run.stderr


def test_odd_names_print_as_they_are(ageest, folder):
    table = ageest("predict", "--format", "table", "--", *NAMES, cwd=folder).stdout.decode()
    assert [line.rsplit("  ", 1)[1] for line in table.splitlines()[1:]] == NAMES


def test_damaged_photos_give_a_status_or_one_sentence(ageest, demo_photo, tmp_path):
    register_heif_opener()
    chance, small = random.Random(0), Image.open(demo_photo).resize((96, 112))
    exif = Image.Exif()
    exif[274] = 6
    for kind in ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "JPEG2000", "AVIF", "HEIF"):
        small.save(whole := io.BytesIO(), kind, exif=exif.tobytes())
        for number in range(20):
            content = bytearray(whole.getvalue())
            for _ in range(chance.randint(1, 4)):
                content[chance.randrange(min(len(content), 300))] = chance.randrange(256)
            end = chance.randrange(len(content)) if number % 4 == 0 else None
            (tmp_path / f"{kind}{number}.jpg").write_bytes(content[:end])
    rows = list(map(json.loads, ageest("predict", tmp_path).stdout.splitlines()))
    assert len({row["path"] for row in rows}) == 9 * 20
    assert {"ok", "unreadable"} <= {row["status"] for row in rows}


def test_too_many_faces_are_refused(folder, monkeypatch):
    monkeypatch.setattr("ageest_cli.faces.detect.MAX_FACES", len(GROUP) - 1)
    with pytest.raises(UserError, match="over 4 faces"):
        Estimator.load().predict(folder / "group.png")


def test_black_and_white_copies_keep_their_age(data):
    estimator, shifts = Estimator.load(faces="largest", min_face="25%"), []
    for path in sorted((data / "imdb-wiki").glob("wiki_crop/0?/*.jpg"))[::4]:
        photo = Image.open(path)
        pair = [*estimator.predict(photo), *estimator.predict(photo.convert("L"))]
        if photo.mode == "RGB" and len(pair) == 2:
            shifts.append(pair[1].age - pair[0].age)
    assert len(shifts) > 50 and abs(np.mean(shifts)) < 1.5


def test_babies_and_the_old_are_not_squeezed_toward_30(ageest, data):
    photos = {path: int(path.name.split("_")[0]) for path in data.glob("utkface/sample/*.jpg")}
    photos |= {path: int(path.name[4:6]) for path in data.glob("fgnet/images/*A0[01].*")}
    chosen = sorted(path for path, age in photos.items() if age <= 2 or age > 70)
    table = pl.read_ndjson(ageest("predict", "--faces", "largest", *chosen).stdout)
    truth, ages = np.array([photos[path] for path in chosen]), table["predicted_age"].to_numpy()
    assert np.nanmedian(ages[truth <= 2]) < 4
    assert np.nanmedian(ages[truth > 70]) > 65


@pytest.mark.parametrize(("to_photo", "to_folder"), [("a.jpg", "b"), ("b.jpg", "a")])
def test_two_links_to_one_photo_give_it_once(to_photo, to_folder, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "x.jpg").touch()
    (walked := tmp_path / "walked").mkdir()
    (walked / to_photo).symlink_to(outside / "x.jpg")
    (walked / to_folder).symlink_to(outside)
    assert len(list(photo_paths([walked], Counter()))) == 1
