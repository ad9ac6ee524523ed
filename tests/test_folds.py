"""The protocols: exclusivity, balance, stability, a manifest's own folds, and leaks."""

import hashlib
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from ageest_cli.errors import UserError
from ageest_cli.protocols import leaks
from ageest_cli.protocols.duplicates import with_groups
from ageest_cli.protocols.folds import assign, for_evaluation, validation_mask


def table(count, people=None, dataset="a", seed=0):
    """Rows that have been through detection, so that no photo is looked for."""
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "path": [f"/{dataset}/{row}.jpg" for row in range(count)],
            "photo_hash": [f"{dataset}{row}" for row in range(count)],
            "subject": [str(row % people) if people else None for row in range(count)],
            "age": random.gamma(3, 10, count).round().clip(0, 100),
        },
        schema_overrides={"subject": pl.String},
    ).with_columns(dataset=pl.lit(dataset), status=pl.lit("ok"))


@st.composite
def tangled(draw, subjects):
    """Six unrelated people, and rows that share subjects and photos in any way."""
    row = st.tuples(
        st.sampled_from(["b", "c", None]), subjects, st.integers(0, 30), st.integers(0, 100)
    )
    rows = [(d, s, f"photo{p}", float(a)) for d, s, p, a in draw(st.lists(row, max_size=50))]
    schema = dict.fromkeys(("dataset", "subject", "photo_hash"), pl.String) | {"age": pl.Float64}
    return pl.concat([table(6, 6), pl.DataFrame(rows, schema, orient="row")], how="diagonal")


def assert_exclusive(frame, part):
    frame = frame.with_columns(part=part)
    assert not frame["part"].has_nulls()
    for rows, key in ((frame.drop_nulls("subject"), ["dataset", "subject"]), (frame, "photo_hash")):
        assert rows.group_by(key).agg(pl.col("part").n_unique())["part"].max() == 1


NAMES = st.sampled_from(["1", "01", "2", "3", "4", "5", "6", "7"])


@settings(max_examples=25)
@given(tangled(NAMES | st.none()), st.integers(0, 99), st.integers(2, 6), st.floats(0.01, 0.45))
def test_no_split_parts_a_subject_or_a_photo(frame, seed, folds, share):
    fold = assign(frame, "kfold", seed=seed, folds=folds)["fold"]
    assert_exclusive(frame, fold)
    assert set(fold) == set(range(folds))
    split = assign(frame, "holdout", seed=seed, test=share, validation=share)["split"]
    assert_exclusive(frame, split)
    assert set(split) == {"train", "validation", "test"}
    held = validation_mask(with_groups(frame), 2 * share, seed)
    assert_exclusive(frame, held)
    assert set(held) == {True, False}


@settings(max_examples=15)
@given(tangled(NAMES))
def test_lopo_trains_on_nothing_of_the_tested_person(frame):
    folds = for_evaluation(with_groups(frame), "lopo", seed=0)
    assert_exclusive(frame, folds.fold)
    assert folds.by_subject
    assert len(set(folds.fold[:6])) == 6
    for number in folds.numbers:
        assert (folds.training_mask(number) == (folds.fold != number)).all()


def test_the_same_name_in_two_data_sets_is_two_people():
    both = pl.concat([table(12, 3, "a"), table(12, 3, "b")])
    assert assign(both, "lopo", seed=0)["fold"].n_unique() == 6


def test_each_part_has_its_share_of_each_data_set_and_age():
    frame = pl.concat([table(3000), table(1000, dataset="b", seed=1)])
    frame = assign(assign(frame, "kfold", seed=0), "holdout", seed=0, test=0.2)
    bands = frame.group_by("dataset", pl.col("age") // 5).agg(
        test=(pl.col("split") == "test").sum() - 0.2 * pl.len(),
        validation=(pl.col("split") == "validation").sum() - 0.1 * pl.len(),
        fold=(pl.col("fold") == 3).sum() - 0.2 * pl.len(),
    )
    assert np.abs(bands["test", "validation", "fold"].to_numpy()).max() <= 1.001


@pytest.mark.parametrize(("protocol", "part"), [("holdout", "split"), ("kfold", "fold")])
def test_a_split_follows_content_and_seed_not_order_or_path(protocol, part):
    frame = table(600)
    moved = frame.reverse().with_columns(path=pl.col("path").str.reverse())
    first = assign(frame, protocol, seed=1)[part]
    assert assign(moved, protocol, seed=1)[part].reverse().equals(first)
    assert (assign(frame, protocol, seed=2)[part] != first).mean() > 0.2


def test_a_holdout_outlives_other_data_sets_lost_rows_and_a_second_run():
    frame = table(3000)
    first = assign(frame, "holdout", seed=0)
    merged = assign(pl.concat([frame, table(500, dataset="b")]), "holdout", seed=0)
    assert merged["split"][:3000].equals(first["split"])
    assert (assign(frame[30:], "holdout", seed=0)["split"] != first["split"][30:]).mean() < 0.02
    assert assign(first, "holdout", seed=0).equals(first)


def test_the_holdout_of_a_given_manifest_never_changes():
    """Published models are tested on rows that were drawn this way."""
    frame = table(10).with_columns(age=pl.lit(30.0))
    split = assign(frame, "holdout", seed=0, test=0.2)["split"].to_list()

    def by_hash(part, rows):
        return sorted(rows, key=lambda row: hashlib.sha256(f"{part}/0/a{row}".encode()).digest())

    tested = by_hash("test", range(10))[:2]
    assert {row for row in range(10) if split[row] == "test"} == set(tested)
    assert split.index("validation") == by_hash("validation", set(range(10)) - set(tested))[0]


def test_own_test_rows_stay_with_their_subjects_and_copies_and_get_no_others():
    own = table(100, 50).with_columns(split=pl.Series(["test"] + ["train"] * 99))
    other = table(100, dataset="b")
    other[0, "photo_hash"] = "a50"
    split = assign(pl.concat([own, other], how="diagonal"), "holdout", seed=0)["split"]
    assert (split[:100] == "test").arg_true().to_list() == [0, 50]
    assert split[100] == "test"
    assert 10 <= (split[100:] == "test").sum() <= 11


def test_a_giant_group_is_trained_on():
    frame = table(1000).with_columns(subject=pl.Series(["crowd"] * 600 + [None] * 400))
    split = assign(frame, "holdout", seed=0)["split"]
    assert set(split[:600]) == {"train"}
    assert (split == "test").sum() == 100


def test_evaluation_keeps_folds_that_fit_and_replaces_others():
    frame = with_groups(table(60, 12))
    good = frame.with_columns(fold=pl.col("subject").cast(int) % 3 + 1)
    kept = for_evaluation(good, "kfold", seed=0)
    assert (kept.fold.tolist(), kept.notes) == (good["fold"].to_list(), ())
    assert for_evaluation(good, "kfold", seed=0, folds=4).numbers == [0, 1, 2, 3]
    assert len(for_evaluation(good, "lopo", seed=0).numbers) == 12
    assert len(for_evaluation(assign(frame, "lopo", seed=0), "kfold", seed=0).numbers) == 5

    regrouped = for_evaluation(frame.with_columns(fold=np.arange(60) % 5), "kfold", seed=0)
    assert "split a subject" in regrouped.notes[0]
    assert_exclusive(frame, regrouped.fold)


def test_official_parts_stay_and_twins_are_left_out_of_training():
    frame = table(6).with_columns(photo_hash=pl.Series(list("abcade")))
    for own in ({"fold": [0, 0, 1, 1, 2, 2]}, {"split": ["test"] * 2 + ["train"] * 4}):
        grouped = with_groups(frame.hstack(pl.DataFrame(own)))
        folds = for_evaluation(grouped, "official", seed=0)
        assert np.flatnonzero(folds.fold == 0).tolist() == [0, 1]
        assert np.flatnonzero(folds.training_mask(0)).tolist() == [2, 4, 5]
        assert "two sides (2 rows)" in folds.notes[0]
        assert not folds.by_subject


@pytest.mark.parametrize(
    ("frame", "protocol", "options", "message"),
    [
        (table(9), "lopo", {}, "9 of the manifest's rows have no `subject`"),
        (table(9, 1), "lopo", {}, "needs 2 different people"),
        (table(9, 4), "kfold", {}, "needs 5 different people"),
        (table(9), "official", {}, "no official folds"),
        (table(9), "holdout", {"test": 0.9}, "nothing to train on"),
    ],
)
def test_impossible_splits_are_refused(frame, protocol, options, message):
    with pytest.raises(UserError, match=message):
        assign(frame, protocol, seed=0, **options)


def test_seen_photos_and_people_are_refused(tmp_path):
    save_file({"seen": leaks.seen_keys(table(4, 2))}, tmp_path / "model")
    seen = leaks.read_seen(tmp_path / "model")
    assert len(seen) == 6
    assert seen.tolist() == sorted(seen)
    rows = pl.DataFrame(
        {
            "photo_hash": ["a0", "new", "new", None],
            "dataset": ["b", "a", "b", "a"],
            "subject": [None, "1", "1", None],
        }
    )
    assert leaks.seen_mask(rows, seen).tolist() == [True, True, False, False]
    leaks.refuse_seen(rows[2:], seen, "mine")
    with pytest.raises(UserError, match="mine was trained on the photos or people of 2 of these 4"):
        leaks.refuse_seen(rows, seen, "mine")


def test_the_command_splits_a_pipe_and_says_when_it_is_by_photo(ageest):
    content = io.BytesIO()
    table(50).with_columns(group=pl.lit("mine")).write_parquet(content)
    result = ageest("make-folds", "--protocol", "holdout", "--test", 0.2, stdin=content.getvalue())
    rows = pl.read_parquet(result.stdout)
    assert dict(rows["split"].value_counts().rows()) == {"train": 35, "validation": 5, "test": 10}
    assert set(rows["group"]) == {"mine"}
    assert "Split by photo" in result.stderr
    assert "--protocol holdout" in ageest("make-folds", "--test", 0.2, code=2).stderr


def test_fgnet_has_82_folds(ageest, fgnet):
    rows = pl.read_parquet(ageest("make-folds", "--protocol", "lopo", fgnet).stdout)
    assert rows["fold"].n_unique() == rows.n_unique(["fold", "subject"]) == 82
