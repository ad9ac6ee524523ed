"""Shards cover a job once, and `merge` gives the whole back."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ageest_cli.errors import UsageError, UserError
from ageest_cli.manifest.merge import merge
from ageest_cli.manifest.shards import join_shards, take_shard
from ageest_cli.sharding import Shard


def job(items):
    return pl.LazyFrame({"path": [f"/{item}" for item in range(items)], "crop": b""})


def joined(tables, partial=False):
    return join_shards(tables, [Path(f"file{i}") for i in range(len(tables))], partial).collect()


def shards(items, count, *indices):
    return [take_shard(job(items), Shard(index, count)) for index in indices]


@pytest.mark.parametrize("text", ["4/4", "1/0", "-1/4", "1", "a/b", "1/2/3", "0.5/2", ""])
def test_a_bad_shard_is_a_usage_error(text):
    with pytest.raises(UsageError, match="counted from 0"):
        Shard.parse(text)


@settings(max_examples=20)
@given(st.integers(1, 30), st.integers(1, 6).flatmap(lambda n: st.permutations(range(n))))
def test_shards_in_any_order_join_into_the_whole(items, order):
    def with_faces(table):
        return table.with_columns(face=[0, 1, 2]).explode("face")

    parts = shards(items, len(order), *order)
    for index, part in zip(order, parts, strict=True):
        taken = Shard.parse(f"{index}/{len(order)}").take(range(items))
        assert part.collect()["shard_row"].to_list() == [place for place, _ in taken]
    assert joined(list(map(with_faces, parts))).equals(with_faces(job(items)).collect())


def test_long_shards_join_although_one_was_reordered():
    first, second = shards(5000, 2, 0, 1)
    assert joined([first.reverse(), second]).equals(job(5000).collect())


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (shards(9, 4, 0, 2), r"2 missing \(1/4, 3/4\)"),
        (shards(3, 4, 0, 1, 2), r"1 missing \(3/4\)"),
        ([*shards(9, 2, 0), job(9).clear()], r"1 missing \(1/2\)"),
        (shards(9, 2, 0, 1, 1), "1/2 is in both file1 and file2"),
        (shards(9, 2, 0) + shards(9, 3, 1), "same N"),
        ([*shards(9, 1, 0), job(2)], "file1 has rows from no shard"),
    ],
)
def test_a_wrong_set_of_shards_is_refused(tables, message):
    with pytest.raises(UserError, match=message):
        joined(tables)


def test_a_partial_join_can_be_completed():
    so_far = joined(shards(9, 3, 0, 2), partial=True)
    assert joined([so_far.lazy(), *shards(9, 3, 1)]).equals(job(9).collect())


@pytest.fixture(scope="module")
def photos(demo_photo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in ("a.jpg", "=b.jpg", "c.jpg"):
        shutil.copy(demo_photo, folder / name)
    (folder / "broken.jpg").write_bytes(b"not a photo")
    return folder


def test_predicts_shards_join_whatever_their_formats(ageest, photos, tmp_path):
    files = [tmp_path / name for name in ("0.csv", "1.jsonl", "2.parquet")]
    ageest("predict", photos, "-o", tmp_path / "whole.parquet")
    for index, file in enumerate(files):
        ageest("predict", photos, "--shard", f"{index}/3", "-o", file, code=int(index == 2))
    whole = pl.read_parquet(tmp_path / "whole.parquet")
    assert pl.read_parquet(ageest("merge", *files[::-1]).stdout)[whole.columns].equals(whole)
    assert "(1/3)" in ageest("merge", files[0], files[2], code=1).stderr


def test_a_name_that_is_not_utf8_merges_as_text(tmp_path):
    names = ["/mu\udcf1oz", "/\U0001f4f1", "/a\\udcf1", "/b\\\udcf1"]
    (file := tmp_path / "a.jsonl").write_text(
        "".join(f"{json.dumps({'path': n})}\n" for n in names)
    )
    wanted = [r"/mu\udcf1oz", "/\U0001f4f1", r"/a\udcf1", r"/b\\udcf1"]
    assert merge([file]).collect()["path"].to_list() == wanted


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_folder_whose_name_is_not_utf8_is_named_as_the_cause(name, tmp_path):
    (folder := tmp_path / "mu\udcf1oz").mkdir()
    table = job(1).drop("crop").collect()
    with (folder / name).open("wb") as file:
        (table.write_ndjson if name.endswith("jsonl") else table.write_parquet)(file)
    with pytest.raises(UserError, match="not UTF-8; rename it"):
        merge([folder / name])


@pytest.mark.parametrize(
    ("name", "text"), [("labels.csv", "path,age\na.jpg,3\n"), ("cut.jsonl", '{"path": "/a"}\n{"pa')]
)
def test_other_text_is_refused(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=f"{name} is not a whole output"):
        merge([tmp_path / name])


def test_a_shard_that_was_cut_short_is_refused():
    first, second = shards(6, 2, 0, 1)
    with pytest.raises(UserError, match="lack 2 of the job's items, from number 3"):
        joined([first.head(1), second])
    assert len(joined([first.head(1), second], partial=True)) == 4


def test_csv_comes_back_whole_from_a_spreadsheet(ageest, demo_photo, tmp_path):
    pl.DataFrame({"path": [str(demo_photo)], "box_id": ["A7"]}).write_parquet(
        tmp_path / "in.parquet"
    )
    text = ageest("predict", tmp_path / "in.parquet", "--format", "csv").stdout.decode()
    (tmp_path / "saved.csv").write_text(text, "utf-8-sig")
    rows = merge([tmp_path / "saved.csv"]).collect()
    assert rows.select("path", "box_id").rows() == [(str(demo_photo), "A7")]
