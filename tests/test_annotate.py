"""`predict --annotate`."""

import shutil

import numpy as np
import polars as pl
from PIL import Image


def drawn_on(copy, original):
    return abs(np.asarray(Image.open(copy), float) - np.asarray(original)).max(2) > 60


def test_copies_show_every_face_upright(ageest, demo_photo, tmp_path):
    single = Image.open(demo_photo)
    pair = Image.fromarray(np.hstack([single, single]))
    for name in "ab":
        (tmp_path / "in" / name).mkdir(parents=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    single.rotate(90, expand=True).save(tmp_path / "in/a/x.jpg", exif=exif, quality=95)
    pair.save(tmp_path / "in/b/x.png")
    (tmp_path / "in/b/broken.jpg").write_text("no")
    ageest("detect-align", "in", "-o", "in/faces.parquet", cwd=tmp_path)

    for source, out in (("in", tmp_path / "out"), ("in/faces.parquet", tmp_path / "again")):
        rows = pl.read_ndjson(ageest("predict", source, "--annotate", out, cwd=tmp_path).stdout)
        copies = sorted(path.relative_to(out).as_posix() for path in out.rglob("*.*"))
        assert copies == ["a/x.jpg", "b/x.png.jpg"]
        one, two = drawn_on(out / copies[0], single), drawn_on(out / copies[1], pair)
        boxes = rows.filter(status="ok")["box"].to_list()
        for changed, box in zip((one, two, two), boxes, strict=True):
            x1, y1, x2, y2 = map(round, box)
            assert changed[y1:y2, x1 + 1].mean() > 0.8  # the box
            assert changed[y1 - 25 : y1 - 5, x1 : x1 + 100].mean() > 0.5  # the label
            assert changed[y1 + 10 : y2 - 10, x1 + 10 : x2 - 10].mean() < 0.01


def test_a_photos_faces_share_a_copy_though_their_rows_are_apart(ageest, demo_photo, tmp_path):
    pair = Image.fromarray(np.hstack([Image.open(demo_photo)] * 2))
    for name in "ab":
        pair.save(tmp_path / f"{name}.png")
    faces = pl.read_parquet(ageest("detect-align", tmp_path).stdout).sort("face", "path")
    faces.write_parquet(tmp_path / "sorted.parquet")
    ageest("predict", tmp_path / "sorted.parquet", "--annotate", tmp_path / "out")
    changed = drawn_on(tmp_path / "out/a.png.jpg", pair)
    edges = [changed[round(y1) : round(y2), round(x1) + 1] for x1, y1, _, y2 in faces["box"]]
    assert [edge.mean() > 0.8 for edge in edges] == [True] * 4


def test_only_earlier_copies_are_overwritten(ageest, demo_photo, tmp_path):
    photo = shutil.copy(demo_photo, tmp_path / "x.jpg")
    assert "would be lost" in ageest("predict", photo, "--annotate", tmp_path, code=1).stderr
    assert photo.read_bytes() == demo_photo.read_bytes()
    out = tmp_path / "out"
    assert "outside it" in ageest("predict", tmp_path, "--annotate", out, code=2).stderr
    for _ in range(2):
        ageest("predict", "--annotate", out, stdin=photo.read_bytes())
    assert [path.name for path in out.iterdir()] == ["photo.jpg"]
