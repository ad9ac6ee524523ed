"""Manifests as users bring them, and `merge`."""

import csv
import io
import json
import math
import random

import polars as pl
import pytest

from ageest_cli.errors import UserError
from ageest_cli.manifest.conform import check_rows, conform
from ageest_cli.manifest.merge import select_ages
from ageest_cli.manifest.read import concatenate, read_manifests

CLEAN = pl.DataFrame(
    {
        "path": ["/a.jpg", "/b.jpg", "/c.jpg"],
        "dataset": ["mine"] * 3,
        "subject": ["7", "12", None],
        "age": [5.0, 40.0, None],
        "age_min": [None, None, 3.0],
        "age_max": [None, None, 9.0],
        "fold": [0, None, 1],
        "split": ["train", "test", "validation"],
        "error": pl.Series([None] * 3, dtype=pl.String),
        "box": [[0.0, 1.0, 2.0, 3.0]] * 3,
        "landmarks": pl.Series([None] * 3, dtype=pl.List(pl.Float64)),
        "crop": pl.Series([None] * 3, dtype=pl.Binary),
    }
)


def parquet(frame, **options):
    content = io.BytesIO()
    frame.write_parquet(content, **options)
    return content.getvalue()


def conformed(frame, folder):
    table = conform(frame.lazy(), "mine.parquet", folder)
    check_rows(table, "mine.parquet")
    return table.collect()


@pytest.mark.parametrize(
    "rewrite",
    [
        pl.col("age", "age_min", "fold").cast(pl.UInt8),
        pl.col("age").cast(pl.Decimal(5, 1)),
        pl.col("age").cast(pl.String).fill_null(""),
        pl.col("age", "age_max", "fold").cast(pl.Float32).fill_null(math.nan),
        pl.col("age").fill_null(math.nan),
        pl.col("subject").cast(pl.Int32),
        pl.col("subject").cast(pl.Float64).fill_null(math.nan),
        pl.col("subject").fill_null(""),
        pl.col("path", "dataset", "subject", "split").cast(pl.Categorical),
        pl.col("split").str.to_titlecase().cast(pl.Enum(["Train", "Test", "Validation"])),
        pl.col("box").cast(pl.Array(pl.Float32, 4)),
        pl.col("box").cast(pl.List(pl.Int32)),
        *(
            [empty.alias(name) for name in ("error", "landmarks", "crop")]
            for empty in (pl.lit(None), pl.lit(None, pl.Int32), pl.lit(math.nan))
        ),
    ],
)
def test_other_tools_types_give_the_same_table(rewrite, tmp_path):
    rewritten = pl.read_parquet(parquet(CLEAN.with_columns(rewrite)))
    assert conformed(rewritten, tmp_path).schema == CLEAN.schema
    assert conformed(rewritten, tmp_path).equals(CLEAN)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (CLEAN.drop("path"), "no `path` column.*ageest ingest"),
        (CLEAN.with_columns(age=pl.lit("25-32")), "values in `age`.*ageest ingest"),
        (CLEAN.with_columns(age=pl.date(1990, 1, 1)), "values in `age`"),
        (CLEAN.with_columns(box=pl.lit("1 2 3 4")), "values in `box`"),
        (CLEAN.with_columns(fold=1.5), "values in `fold`"),
        (CLEAN.with_columns(age=pl.Series([5, 1987, 3])), "Row 2 .* age outside"),
        (CLEAN.with_columns(age=-1), "Row 1 .* age outside"),
        (CLEAN.with_columns(age_min=20), "Row 3 .* above `age_max`"),
        (CLEAN.with_columns(split=pl.lit("holdout")), "`split` other than"),
        (CLEAN.with_columns(crop=b"x"), "without its `box` or `crop_transform`.*detect-align"),
        (CLEAN.with_columns(box=[1.0, 2.0]), "4 numbers in `box`"),
        (CLEAN.with_columns(box=[1.0, 2.0, math.nan, 4.0]), "4 numbers in `box`"),
    ],
)
def test_a_faulty_table_is_named_with_its_cause(frame, message, tmp_path):
    with pytest.raises(UserError, match=message) as refusal:
        conformed(frame, tmp_path)
    assert "mine.parquet" in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"path,age\na.jpg,3\n", "not a manifest.*ageest ingest"),
        (parquet(CLEAN)[:-9], "cut off"),
        (parquet(CLEAN) + parquet(CLEAN), "separate arguments"),
        (parquet(CLEAN) + parquet(CLEAN[:1])[:50], "separate arguments"),
        (b"PAR1" + bytes(99) + b"PAR1", "damaged"),
        (parquet(CLEAN.clear()), "no rows.*ageest ingest"),
    ],
    ids=["empty", "text", "cut", "joined", "joined and cut", "hollow", "no rows"],
)
def test_a_faulty_file_is_named_with_its_cause(content, message, tmp_path):
    (file := tmp_path / "mine.parquet").write_bytes(content)
    with pytest.raises(UserError, match=message) as refusal:
        read_manifests([file])
    assert str(file) in str(refusal.value)


def test_random_damage_gives_a_sentence_or_every_row(tmp_path, capfd):
    frame = pl.concat([CLEAN] * 200).with_columns(note=pl.int_range(600).cast(pl.String))
    refused = 0
    for seed in range(8):
        chance, content = random.Random(seed), bytearray(parquet(frame, row_group_size=100))
        for _ in range(3):
            content[chance.randrange(len(content))] ^= 0xFF
        (file := tmp_path / f"{seed}.parquet").write_bytes(content)
        try:
            assert len(read_manifests([file]).collect()) == 600
        except UserError:
            refused += 1
    assert refused
    assert not capfd.readouterr().err


def test_damage_in_the_last_crops_stops_the_command_before_any_output(ageest, tmp_path):
    frame = pl.concat([CLEAN] * 400).with_columns(
        crop=pl.int_range(1200).cast(pl.String).cast(pl.Binary), crop_transform=[1.0] * 6
    )
    content = bytearray(parquet(frame.select(pl.exclude("crop"), "crop"), row_group_size=100))
    last_page = content.rindex(b"\x28\xb5\x2f\xfd")  # how a zstd frame starts
    content[last_page : last_page + 4] = bytes(4)
    (tmp_path / "good.parquet").write_bytes(parquet(CLEAN))
    result = ageest("merge", tmp_path / "good.parquet", "-", stdin=bytes(content), code=1)
    assert result.stderr == "ageest: standard input is damaged; copy it again, or make it anew.\n"
    assert not result.stdout


def test_merge_keeps_order_and_own_columns_and_resolves_relative_paths(ageest, tmp_path):
    (folder := tmp_path / "my [1] set=é").mkdir()
    mine = pl.DataFrame({"age": [1, 2], "path": ["x/a.jpg", "./PAR1PAR1.jpg"], "mood": [True] * 2})
    (folder / "*.parquet").write_bytes(parquet(mine, compression="uncompressed"))
    piped = pl.DataFrame({"path": ["c.jpg", "/d.jpg"], "mood": "calm", "tags": [[1], [2]]})
    result = ageest("merge", f"{folder.name}/*.parquet", "-", stdin=parquet(piped), cwd=tmp_path)
    assert pl.read_parquet(result.stdout).rows() == [
        (1.0, f"{folder}/x/a.jpg", "true", None),
        (2.0, f"{folder}/PAR1PAR1.jpg", "true", None),
        (None, f"{tmp_path}/c.jpg", "calm", [1]),
        (None, "/d.jpg", "calm", [2]),
    ]


def test_own_columns_of_clashing_types_are_named(tmp_path):
    tables = [CLEAN.lazy().with_columns(tag=tag) for tag in (1, [1])]
    with pytest.raises(UserError, match="`tag` has different types"):
        concatenate(tables, [tmp_path / "a", tmp_path / "b"])


def test_a_range_is_selected_only_if_all_of_it_is_within_the_limits():
    def paths(low, high):
        return select_ages(CLEAN.lazy(), low, high).collect()["path"].to_list()

    assert paths(None, 9) == ["/a.jpg", "/c.jpg"]
    assert paths(None, 8) == ["/a.jpg"]
    assert paths(5, 40) == ["/a.jpg", "/b.jpg"]
    for limits, message in (((0, 0), "No row has a label"), ((9, 3), "swap")):
        with pytest.raises(UserError, match=message):
            paths(*limits)


def test_text_formats_keep_text_as_text_and_spread_boxes(ageest, tmp_path):
    notes = ["=1+1", "-2", "@Hélène"]
    content = parquet(CLEAN.with_columns(note=pl.Series(notes)))
    ageest("merge", "-o", tmp_path / "out.csv", stdin=content)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8").splitlines()))
    assert [row["note"] for row in rows] == [f"'{note}" for note in notes]
    assert (rows[0]["box_y2"], "crop" in rows[0]) == ("3.0", False)
    result = ageest("merge", tmp_path / "out.csv", "--format", "jsonl", "--max-age", 13)
    assert [json.loads(line)["note"] for line in result.stdout.splitlines()] == notes[::2]
    assert "Kept 2 of 3" in result.stderr
