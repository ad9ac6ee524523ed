"""`predict` and `detect-align` as commands, and the Python API."""

import csv
import io
import json
import os
import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import polars as pl
import pytest
from PIL import Image
from safetensors.numpy import save_file

from ageest_cli import Estimator, UserError
from ageest_cli.errors import UsageError
from ageest_cli.inference.journal import open_journal
from ageest_cli.inference.parallel import map_in_order
from ageest_cli.inference.rows import while_storage_lasts
from ageest_cli.runtime.age_model import BUNDLED_MODEL, AgeModel
from ageest_cli.runtime.cache import cached
from ageest_cli.schema import HEADER_KEY


def parsed(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def photos(tmp_path_factory, demo_photo):
    """In order: one face, two equal faces, a large and a small one, none, and no photo at all."""
    folder, photo = tmp_path_factory.mktemp("photos"), Image.open(demo_photo).reduce(2)
    photo.save(folder / "a.png")
    for name, second in (("b.png", photo), ("c.png", photo.reduce(2))):
        pair = Image.new("RGB", (2 * photo.width, photo.height))
        pair.paste(photo)
        pair.paste(second, (photo.width, 0))
        pair.save(folder / name)
    Image.new("RGB", (200, 100), "teal").save(folder / "d.png")
    (folder / "e.png").write_text("not yet copied")
    return folder


@pytest.fixture(scope="module")
def expected(ageest, photos):
    return parsed(ageest("predict", photos, "--over", 18, "--threads", 1))


@pytest.fixture(scope="module")
def aligned(ageest, photos):
    """A user's labelled table with relative paths and a column of their own, after detect-align."""
    labels = {"path": [f"{name}.png" for name in "abcde"], "age": [77.0] * 5, "note": ["=1+1"] * 5}
    pl.DataFrame(labels).write_parquet(photos / ".labels.parquet")
    ageest("detect-align", photos / ".labels.parquet", "-o", photos / ".aligned.parquet")
    return photos / ".aligned.parquet"


def test_rows_and_their_columns(expected):
    assert [row["status"] for row in expected] == ["ok"] * 5 + ["no_face", "unreadable"]
    assert [row["faces_in_photo"] for row in expected] == [1, 2, 2, 2, 2, 0, None]
    for row in expected[:5]:
        assert row["predicted_low"] <= row["predicted_age"] <= row["predicted_high"]
        assert 0.5 < row["p_over_18"] <= 1 and row["model"] and "crop" not in row


def test_every_format_and_thread_count_gives_the_same_rows(ageest, photos, expected, tmp_path):
    for name in ("out.jsonl", "out.csv", "out.parquet"):
        ageest("predict", photos, "--over", 18, "--threads", 3, "-o", tmp_path / name)
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == expected
    assert pl.read_parquet(tmp_path / "out.parquet").to_dicts() == expected
    first = pl.read_csv(tmp_path / "out.csv").row(0, named=True)
    assert [first[f"box_{edge}"] for edge in ("x1", "y1", "x2", "y2")] == expected[0]["box"]
    assert first["predicted_age"] == expected[0]["predicted_age"]
    assert len(list(tmp_path.iterdir())) == 3


def test_the_api_gives_what_the_command_does(photos, expected):
    estimator, picture = Estimator.load(over=[18]), Image.open(photos / "a.png")
    for source in (photos / "a.png", str(photos / "a.png"), picture, np.asarray(picture)):
        (face,) = estimator.predict(source)
        assert list(face.box) == expected[0]["box"]
        assert face.age == pytest.approx(expected[0]["predicted_age"], abs=0.011)
        assert face.p_over[18] == pytest.approx(expected[0]["p_over_18"], abs=0.001)
    (narrow,) = Estimator.load(level=0.5, faces="largest").predict(photos / "c.png")
    assert narrow.high - narrow.low < face.high - face.low and narrow.box[2] < 256
    assert estimator.predict(photos / "d.png") == []
    for bad in (photos / "e.png", photos, np.zeros((3, 50, 50), "u1"), np.zeros((50, 50, 3))):
        with pytest.raises(UserError):
            estimator.predict(bad)


def test_min_face_and_no_detect(ageest, photos):
    assert len(parsed(ageest("predict", photos / "c.png", "--min-face", "30%"))) == 1
    (row,) = parsed(ageest("predict", "--no-detect", stdin=(photos / "d.png").read_bytes()))
    assert (row["path"], row["box"], row["landmarks"]) == ("-", [0, 0, 200, 100], None)
    assert row["predicted_age"] is not None


def test_files_from_takes_a_list_as_windows_saves_it(ageest, photos, expected):
    listing = "\ufeffd.png\r\n\r\na.png\r\n".encode()
    result = ageest("predict", "--files-from", "-", "--over", 18, stdin=listing, cwd=photos)
    assert parsed(result) == [expected[5], expected[0]]


def test_exit_codes(ageest, photos, tmp_path):
    assert len(parsed(ageest("predict", photos / "a.png", photos / "gone.png", code=1))) == 2
    assert len(parsed(ageest("predict", photos, "--strict", code=1))) == 7
    assert "no photos in" in ageest("predict", tmp_path, code=1).stderr
    shutil.copy(photos / "e.png", tmp_path)
    assert "not a photo" in ageest("predict", tmp_path, code=1).stderr
    assert "produced nothing" in ageest("predict", code=1).stderr
    assert "--format" in ageest("predict", photos, "-o", tmp_path / "x.xlsx", code=2).stderr
    assert "-o" in ageest("predict", photos, "--resume", code=2).stderr


def test_photos_need_neither_torch_nor_polars(ageest, photos, expected, tmp_path):
    for package in ("torch", "polars"):
        (tmp_path / f"{package}.py").write_text("raise SystemExit('imported')")
    without = os.environ | {"PYTHONPATH": str(tmp_path)}
    for options in (["--format", "table"], ["-o", tmp_path / "ages.csv", "--shard", "0/2"]):
        ageest("predict", photos, *options, env=without)


def test_a_labelled_row_is_about_one_face(aligned):
    table = pl.read_parquet(aligned)
    assert table["status"].to_list() == ["ok", "ambiguous", "ok", "no_face", "unreadable"]
    assert table["crop"].is_not_null().to_list() == [True] * 4 + [False]
    assert table["box"][2][2] < 256 and table["box"][3].to_list() == [0, 0, 200, 100]
    assert table["note"].to_list() == ["=1+1"] * 5


def test_crops_are_level_and_never_enlarged(ageest, demo_photo, aligned):
    small = pl.read_parquet(ageest("detect-align", demo_photo, "--size", 96).stdout)
    assert Image.open(io.BytesIO(small["crop"][0])).size == (96, 96)
    row = pl.read_parquet(aligned).row(0, named=True)
    matrix = np.reshape(row["crop_transform"], (2, 3))
    left, right = np.reshape(row["landmarks"], (5, 2))[:2] @ matrix[:, :2].T
    assert left[1] == pytest.approx(right[1]) and np.linalg.det(matrix[:, :2]) <= 1


def test_a_manifest_needs_only_its_crops(ageest, aligned, expected):
    moved = io.BytesIO()
    table = pl.read_parquet(aligned).head(4).with_columns(path=pl.lit("/elsewhere/x.png"))
    table.write_parquet(moved)
    again = pl.read_parquet(ageest("detect-align", stdin=moved.getvalue()).stdout)
    assert again.equals(table)
    text = ageest("predict", "--format", "csv", stdin=moved.getvalue()).stdout.decode()
    rows = list(csv.DictReader(io.StringIO(text)))
    assert float(rows[0]["predicted_age"]) == pytest.approx(expected[0]["predicted_age"], abs=1)
    assert [bool(row["predicted_age"]) for row in rows] == [True, True, True, False]
    assert rows[0]["note"] == "'=1+1" and "crop" not in rows[0]


def test_predictions_keep_an_own_model_column_and_merge_again(ageest, aligned, tmp_path):
    table = pl.read_parquet(aligned).head(1).with_columns(model=pl.lit("EOS"), fingerprint=b"c")
    table.write_parquet(tmp_path / "own.parquet")
    predicted = ageest("predict", tmp_path / "own.parquet").stdout
    (row,) = pl.read_parquet(ageest("merge", stdin=predicted).stdout).to_dicts()
    assert row["source_model"] == "EOS" != row["model"] and "fingerprint" not in row


def test_eval_on_crops_and_predict_on_photos_agree(ageest, fgnet, tmp_path):
    pl.read_parquet(fgnet).filter(status="ok")[::2].write_parquet(half := tmp_path / "half.parquet")
    ageest("eval", half, "--predictions", tmp_path / "scored.parquet")
    scored = pl.read_parquet(tmp_path / "scored.parquet")
    direct = parsed(ageest("predict", "--faces", "largest", *scored["path"]))
    gaps = scored["predicted_age"] - pl.Series([row["predicted_age"] for row in direct])
    assert gaps.abs().mean() <= 0.2


@pytest.mark.parametrize(("command", "suffix"), [("detect-align", "parquet"), ("predict", "jsonl")])
def test_shards_merge_into_the_whole(ageest, photos, tmp_path, command, suffix):
    parts = [tmp_path / f"{index}.{suffix}" for index in range(2)]
    for index, part in enumerate(parts):
        ageest(command, photos, "--shard", f"{index}/2", "-o", part)
    ageest(command, photos, "-o", tmp_path / "whole.parquet")
    merged = pl.read_parquet(ageest("merge", *parts[::-1]).stdout)
    assert merged.to_dicts() == pl.read_parquet(tmp_path / "whole.parquet").to_dicts()


@pytest.mark.parametrize(
    ("command", "suffix"), [("detect-align", "parquet"), ("predict", "jsonl"), ("predict", "csv")]
)
def test_resume_skips_retries_and_adds(ageest, photos, tmp_path, command, suffix):
    archive, output = shutil.copytree(photos, tmp_path / "archive"), tmp_path / f"out.{suffix}"
    ageest(command, archive, "-o", output, "--resume")
    for name in ("e.png", "a2.png"):
        shutil.copy(photos / "a.png", archive / name)
    ageest(command, archive, "-o", unbroken := tmp_path / f"unbroken.{suffix}")
    for name in "abcd":  # reading any of these again would show
        (archive / f"{name}.png").write_text("spoilt")
    assert "earlier run: 4" in ageest(command, archive, "-o", output, "--resume").stderr
    assert output.read_bytes() == unbroken.read_bytes()
    if command == "predict":
        refusal = ageest(command, archive, "-o", output, "--resume", "--over", 21, code=2)
        assert "leave out --resume" in refusal.stderr
    assert sorted(tmp_path.iterdir()) == [archive, output, unbroken]


def test_a_resumed_rerun_takes_nothing_from_the_output_that_it_replaces(tmp_path):
    output, adopted = tmp_path / "out.jsonl", []
    output.touch()

    def interrupted(tasks):
        yield [next(iter(tasks)) | {"status": "ok"}]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), open_journal(output, "", False, adopted.append) as first:
        list(first.run(interrupted, [{"path": "/a"}, {"path": "/b"}]))
    with open_journal(output, "", True, adopted.append) as second:
        list(second.run(lambda tasks: ([] for _ in tasks), [{"path": "/a"}, {"path": "/b"}]))
    assert (adopted, second.skipped) == ([], 1)


def test_a_refused_resume_leaves_no_trace(tmp_path):
    def refuse(journal):
        journal.adopt({"path": "/a", "status": "no_face"}, ["status"])
        raise UsageError("another model")

    (output := tmp_path / "out.jsonl").touch()
    with pytest.raises(UsageError), open_journal(output, "", True, refuse):
        pass
    assert list(tmp_path.iterdir()) == [output]


def test_an_earlier_runs_method_is_not_carried_over(ageest, demo_photo, tmp_path):
    earlier = {"path": [str(demo_photo)], "eval_method": ["held out"], "p_over_21": [0.5]}
    pl.DataFrame(earlier | {"room": ["hall"]}).write_parquet(tmp_path / "in.parquet")
    row = json.loads(ageest("predict", tmp_path / "in.parquet").stdout)
    assert row.keys() & {"eval_method", "p_over_21", "room"} == {"room"}


def test_a_killed_run_carries_on(ageest, photos, expected, tmp_path):
    (listing := tmp_path / "list.txt").write_text(f"{photos / 'a.png'}\n" * 20_000)
    output, journal = tmp_path / "out.jsonl", tmp_path / ".out.jsonl.resume"
    options = ["predict", "--files-from", listing, "--over", "18", "--threads", "2", "-o", output]

    def has_progress():
        with (
            suppress(sqlite3.Error),
            closing(sqlite3.connect(f"file:{journal}?mode=ro", uri=True)) as kept,
        ):
            return kept.execute("SELECT 1 FROM finished").fetchone()

    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-m", "ageest_cli", *options], stderr=pipe) as process:
        while process.poll() is None and not has_progress():
            time.sleep(0.05)
        process.kill()
        process.communicate(timeout=30)  # which ends only once the workers have gone too
    assert process.returncode == -signal.SIGKILL and not output.exists()
    listing.write_text(f"{photos / 'a.png'}\n{photos / 'd.png'}\n")
    assert "other options" in ageest(*options, "--resume", "--min-face", 80, code=2).stderr
    assert "earlier run: 1" in ageest(*options, "--resume").stderr
    assert list(map(json.loads, output.read_text().splitlines())) == [expected[0], expected[5]]
    assert sorted(tmp_path.iterdir()) == [listing, output]


def test_lost_photos_do_not_cost_the_earlier_output(ageest, photos, tmp_path):
    (output := tmp_path / "out.jsonl").write_text("earlier")
    assert "is kept" in ageest("predict", tmp_path / "gone", "-o", output, code=1).stderr
    resumed = ageest("predict", photos, tmp_path / "gone", "-o", output, "--resume", code=1)
    assert "would be lost" in resumed.stderr
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "earlier"


def test_a_disk_that_has_gone_stops_the_run(tmp_path):
    (photo := tmp_path / "a.jpg").touch()
    read = [{"path": str(photo), "status": "ok", "from_photo": True}]
    missing = [{"path": str(tmp_path / "other" / "b.jpg"), "status": "unreadable"}]
    results = while_storage_lasts([read, missing, missing])
    assert [next(results), next(results)] == [read, missing]
    photo.unlink()  # an unmounted disk leaves an empty folder
    with pytest.raises(UserError, match="has gone away"):
        next(results)


@pytest.mark.parametrize("fork", [True, False])
def test_parallel_work_keeps_order_and_reads_only_a_little_ahead(fork):
    items = iter(range(10**9))
    with closing(map_in_order(lambda n: n * n, items, 3, fork=fork)) as results:
        assert [next(results) for _ in range(500)] == [n * n for n in range(500)]
    assert next(items) < 700


def test_a_killed_worker_is_one_sentence():
    with pytest.raises(UserError, match="fewer --threads"):
        list(map_in_order(os._exit, [1, 1], 2))


def test_the_cache_survives_races_damage_and_being_unwritable(tmp_path, monkeypatch):
    (source := tmp_path / "source").write_bytes(b"one")
    conversions = []

    def load(_=None):
        return cached("net", [source], lambda: conversions.append(1) or source.read_bytes() * 9999)

    monkeypatch.setenv("AGEEST_CACHE", str(tmp_path / "cache"))
    assert set(map_in_order(load, range(4), 4)) == {b"one" * 9999}
    assert load() == b"one" * 9999 and not conversions
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert load() == b"one" * 9999 and len(conversions) == 1
    source.write_bytes(b"two")
    assert load() == b"two" * 9999
    monkeypatch.setenv("AGEEST_CACHE", str(source / "cache"))
    assert load() == b"two" * 9999


def test_one_estimator_serves_several_threads(photos):
    estimator = Estimator.load()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(estimator.predict, [photos / "b.png"] * 8))
    assert results == [estimator.predict(photos / "b.png")] * 8


def test_bad_models_are_refused(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    model, weights = tmp_path / "model", {"w": np.zeros(1)}
    cases = {
        "is a pickle": lambda: model.write_bytes(pickle.dumps(Trap())),
        "not an ageest model": lambda: save_file(weights, model),
        "upgrade ageest": lambda: save_file(weights, model, {HEADER_KEY: '{"format_version": 99}'}),
        "cut off": lambda: model.write_bytes(BUNDLED_MODEL.read_bytes()[:-9]),
        "does not load": lambda: model.write_bytes(b"\x08\x08 no graph"),
    }
    for message, write in cases.items():
        write()
        with pytest.raises(UserError, match=message):
            AgeModel.load(model)
    assert not (tmp_path / "executed").exists()
    with pytest.raises(UserError, match="no provider Abacus"):
        AgeModel.load(provider="Abacus")
