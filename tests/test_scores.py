"""Scores against values worked out by hand, or by textbook formulas."""

import datetime
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.stats import binomtest

from ageest_cli.errors import UsageError, UserError
from ageest_cli.reports.scores import compare_predictions, format_scores, score_predictions

# Errors: +1, -3, +5, 0 (inside the range), -8 (below it). The last row has no label.
SMALL = pl.DataFrame(
    {
        "path": list("abcdef"),
        "subject": ["x", "x", "y", "y", "z", "z"],
        "fold": [3, 3, 7, 7, 7, 7],
        "status": ["ok", "no_face", "ok", "ok", "ambiguous", "ok"],
        "age": [1.0, 10.0, 27.2, None, None, None],
        "age_min": [None, None, None, 25.0, 38.0, None],
        "age_max": [None, None, None, 32.0, 43.0, None],
        "predicted_age": [2.0, 7.0, 32.2, 30.0, 30.0, 50.0],
        "predicted_low": [1.0, 5.0, 28.0, 26.0, 22.0, 40.0],
        "predicted_high": [3.0, 9.0, 36.0, 34.0, 38.0, 60.0],
        "eval_method": "Split by subject.",
    }
)


def faces(ages, predicted, **columns):
    ages, predicted = np.array([ages, predicted], np.float64)
    table = pl.DataFrame({"age": ages, "predicted_age": predicted, **columns})
    return table.with_columns(path=pl.int_range(pl.len()).cast(pl.String))


def test_age_scores():
    scores = score_predictions(SMALL)
    expected = {
        "n": 5,
        "n_ranges": 2,
        "subjects": 3,
        "folds": 2,
        "whole_photo": 1,
        "mae": 17 / 5,
        "bias": -1,
        "cs5": 4 / 5,
        "coverage": 3 / 5,
        "width": 38 / 5,
        "mae_fold_mean": (2 + 13 / 3) / 2,
        "mae_fold_sd": (13 / 3 - 2) / 2**0.5,
        "mae_subject_mean": (2 + 2.5 + 8) / 3,
    }
    assert {key: scores[key] for key in expected} == approx(expected, abs=1e-6)
    assert scores["cs_curve"][:9] == [0.2, 0.4, 0.4, 0.6, 0.6, 0.8, 0.8, 0.8, 1.0]
    assert scores["mae_ci"] is None  # three people make no interval
    text = format_scores(scores)
    for line in ("5 faces of 3 subjects in 2 folds", "3.17 ± 1.65", "Split by subject.", "1 photo"):
        assert line in text


def test_group_scores():
    groups = score_predictions(SMALL)["groups"]
    assert np.argwhere(groups["confusion"]).tolist() == [[0, 0], [2, 1], [4, 4], [5, 4]]
    assert (groups["accuracy"], groups["one_off"], groups["class_accuracy"]) == (0.6, 1, 0.5)
    assert groups["accuracy_fold_mean"] == approx((1 / 2 + 2 / 3) / 2)
    named = SMALL.with_columns(predicted_group=pl.Series(["0-2", "8-13", "60+", None, "38-43", ""]))
    groups = score_predictions(named)["groups"]
    assert (groups["accuracy"], groups["one_off"], groups["class_one_off"]) == (0.8, 0.8, 3.5 / 4)


def test_unofficial_labels_and_wide_ranges_stay_out_of_the_group_scores_only():
    table = SMALL.with_columns(
        official=pl.Series([True, False, None, True, True, True]),
        age_max=pl.col("age_max").replace(43, 48),
    )
    scores = score_predictions(table)
    assert (scores["n"], scores["groups"]["n"], scores["groups"]["accuracy"]) == (5, 3, 1)
    assert score_predictions(table.with_columns(official=False))["groups"] is None


@pytest.mark.parametrize("people", [200, 5000])
def test_intervals_resample_people_and_have_the_textbook_width(people):
    errors = np.random.default_rng(0).exponential(3, people)
    subjects = np.arange(people).repeat(4).astype(str)
    table = faces([30] * 4 * people, 30 + errors.repeat(4), subject=subjects)
    width = 2 * 1.96 * errors.std() / people**0.5
    assert np.ptp(score_predictions(table)["mae_ci"]) == approx(width, rel=0.1)
    assert np.ptp(score_predictions(table.drop("subject"))["mae_ci"]) == approx(width / 2, rel=0.1)
    assert score_predictions(table, seed=1) == score_predictions(table, seed=1)
    assert score_predictions(table, seed=1) != score_predictions(table, seed=2)


def test_one_name_in_two_data_sets_is_two_subjects():
    scores = score_predictions(faces([9, 9], [10, 12], dataset=["a", "b"], subject=["1", "1"]))
    assert (scores["subjects"], scores["mae_subject_sd"]) == (2, approx(2**0.5))


def test_the_error_ratio_compares_faces_of_the_same_ages():
    # "old" errs most in years, yet less than others do at its age.
    table = faces([5, 5, 60, 60], [6, 6, 64, 72], kind=["young", "young", "old", None])
    by = score_predictions(table, by=["kind", "age_band", "predicted_band"])["by"]
    assert [(p["value"], p["n"], p["mae"], p["error_ratio"]) for p in by["kind"]] == [
        ("old", 1, 4, 0.5),
        ("young", 2, 1, 1),
        (None, 1, 12, 1.5),
    ]
    assert [(p["value"], p["bias"]) for p in by["age_band"]] == [("4-7", 1), ("55-69", 8)]
    assert [p["value"] for p in by["predicted_band"]] == ["4-7", "55-69", "70+"]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        (pl.Series([10, 9, 10]), ["9", "10"]),
        (pl.Series([1.0, float("nan"), 2.5]), ["1", "2.5", None]),
        (pl.Series([True, False, True]), ["False", "True"]),
        (pl.Series(["b", "a", None], dtype=pl.Categorical), ["a", "b", None]),
        (pl.Series([datetime.date(2020, 1, 2)] * 3), ["2020-01-02"]),
        (pl.Series([None] * 3), [None]),
    ],
)
def test_by_takes_any_plain_column(column, values):
    scores = score_predictions(faces([1, 2, 3], [1, 2, 3], mine=column), by=["mine"])
    assert [part["value"] for part in scores["by"]["mine"]] == values


def test_by_cuts_many_numbers_into_fifths_and_refuses_the_rest():
    table = faces([30] * 1001, [31] * 1001, size=range(1001), box=[[0.0]] * 1001)
    parts = score_predictions(table, by=["size"])["by"]["size"]
    assert [(p["value"], p["n"]) for p in parts[::4]] == [("0 to 200", 200), ("800 to 1000", 201)]
    for column, cause in (("path", "1,001 values"), ("box", "no column"), ("Size", "from .*size")):
        with pytest.raises(UsageError, match=cause):
            score_predictions(table, by=[column])


def test_threshold():
    table = faces(
        [10] * 96 + [17] * 4 + [18, 18, 40, 40], [10] * 96 + [17.99, 18, 21.5, 25, 17, 24, 30, 41]
    )
    undecided = pl.DataFrame({"age_min": 10.0, "age_max": 19.0, "predicted_age": 40.0})
    table = pl.concat([table, undecided], how="diagonal")
    check = score_predictions(table, threshold=18)["threshold"]
    assert (check["minors"], check["adults"], check["undecided"]) == (100, 4, 1)
    at = {rate["challenge"]: rate for rate in check["challenges"]}
    assert [at[age]["minors_passed"] for age in (18, 19, 22, 25, 26)] == [0.03, 0.02, 0.01, 0.01, 0]
    assert [at[age]["adults_stopped"] for age in (18, 24, 25, 30)] == [0.25, 0.25, 0.5, 0.5]
    years = [(year["age"], year["n"], year["wrong"]) for year in at[25]["by_age"]]
    assert years == [(10, 96, 0), (17, 4, 0.25), (18, 2, 1), (40, 2, 0)]
    wilson = binomtest(0, 100).proportion_ci(method="wilson")
    assert at[26]["minors_passed_ci"] == approx([0, wilson.high], abs=1e-6)
    assert (check["lowest_challenge"], check["lowest_challenge_confident"]) == (22, None)

    scores = score_predictions(table, threshold=18, max_pass_rate=0.04)
    assert "at most 4% of minors: 18; with the whole interval under that rate: 26" in format_scores(
        scores
    )


@pytest.mark.parametrize("threshold", [1, 18, 100])
def test_one_face_gives_json_without_nan(threshold):
    scores = score_predictions(faces([30], [33]), by=["age_band"], threshold=threshold)
    assert json.loads(json.dumps(scores, allow_nan=False))["mae"] == 3
    assert (scores["coverage"], scores["mae_fold_sd"], scores["folds"]) == (None, None, 1)
    assert "nan" not in format_scores(scores)


def test_nothing_to_score_is_a_sentence():
    with pytest.raises(UserError, match="no row with both a label and a predicted_age"):
        score_predictions(SMALL[5:])


def test_users_text_cannot_drive_the_terminal():
    text = format_scores(score_predictions(faces([1], [1], mine=["\x1b[2J\né"]), by=["mine"]))
    assert r"\x1b[2J\né" in text


def test_a_paired_difference_ignores_what_both_runs_share():
    random = np.random.default_rng(0)
    hard, gain = random.exponential(4, 400), random.normal(0.3, 0.05, 400)
    first, second = faces([30] * 400, 30 + hard), faces([30] * 400, 30 + hard + gain)
    paired = compare_predictions(first, second[::-1][:300])
    assert paired["n"] == 300
    assert paired["mae"]["difference"] == approx(-gain[100:].mean(), abs=1e-6)
    width = 2 * 1.96 * gain[100:].std() / 300**0.5
    assert np.ptp(paired["mae"]["difference_ci"]) == approx(width, rel=0.1)
    assert paired["only_first_right"] == ((hard <= 5) & (hard + gain > 5))[100:].sum() > 0
    assert paired["only_second_right"] == 0


def test_runs_pair_by_photo_and_label_wherever_the_photos_have_moved():
    first = faces([5, 5, 9], [5, 6, 9], photo_hash=["same"] * 3)
    moved = first.with_columns(path=pl.lit("elsewhere"))[::-1]
    assert compare_predictions(first, moved)["n"] == 3
    assert compare_predictions(first, moved.with_columns(age=pl.col("age") + 1)) is None


def test_the_manual_names_every_key():
    def keys(value):
        if isinstance(value, dict):
            return {*value, *keys(list(value.values()))}
        return {key for item in value for key in keys(item)} if isinstance(value, list) else set()

    manual = (Path(__file__).parent.parent / "docs" / "scores.md").read_text(encoding="utf-8")
    scores = score_predictions(SMALL, by=["age_band"], threshold=18)
    for key in keys([scores, compare_predictions(SMALL, SMALL)]):
        stem = re.sub(r"_ci$|_fold_(mean|sd)$", "", key)
        assert f"`{stem}`" in manual, key
