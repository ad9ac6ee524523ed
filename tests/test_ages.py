"""The age parser."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ageest_cli.datasets.ages import AgeError, DateInsteadOfAgeError, Label, parse_age

years = st.integers(0, 130)


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        (Label(25), ["25", " 25.0 ", "025", "25 years", "25y", "２５", "2.5E+01"]),
        (Label(25.5), ["25.5", "25,5"]),
        (Label(116), ["116"]),
        (Label(None, 25, 32), ["25-32", "25–32", "(25, 32)", "(25-32)", "25 to 32 yrs", "[25,32]"]),
        (Label(None, 25, 32), ["(24, 32]", "[25, 33)"]),
        (Label(None, 3, 9), ["03-09"]),
        (Label(None, 60, 100), ["60+", "60 +", ">=60", "60 and over", "60+ years"]),
        (Label(None, 70, 100), ["more than 70", "More Than 70"]),
        (Label(None, 105, 105), ["105+"]),
        (Label(None, 0, 17), ["<18", "under 18", "up to 17"]),
        (Label(), ["", " ", "None", "NA", "n/a", "NaN", "#N/A"]),
    ],
)
def test_ways_to_write_an_age(expected, texts):
    assert [parse_age(text) for text in texts] == [expected] * len(texts)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-1", "negative"),
        ("−3", "negative"),
        ("1987", "birth year"),
        ("999", "over 130"),
        ("1e999", "over 130"),
        ("32-25", "ends before"),
        ("6 months", "not an age"),
        ("inf", "not an age"),
    ],
)
def test_wrong_ages_name_their_cause(text, cause):
    with pytest.raises(AgeError, match=cause):
        parse_age(text)


@pytest.mark.parametrize(
    "text", ["03-Sep", "Oct-19", "9-Mar", "03. Sep", "Okt 19", "9/3/2024", "2019-10-01 00:00:00"]
)
def test_dates_are_never_taken_for_ranges(text):
    with pytest.raises(DateInsteadOfAgeError):
        parse_age(text)


@given(st.integers(0, 13000), st.sampled_from(".,"))
def test_any_exact_age_is_read_back(hundredths, point):
    text = f"{hundredths // 100}{point}{hundredths % 100:02}"
    assert parse_age(text) == Label(hundredths / 100)


@given(years, years, st.sampled_from(["{}-{}", "{} – {}", "({}, {})", "[{};{}]", "{} to {}"]))
def test_any_range_is_read_back(one, other, form):
    low, high = sorted((one, other))
    assert parse_age(form.format(low, high)) == Label(None, low, high)


pieces = st.sampled_from([*"0159-+.,()[]<>e ٣²", "130", "to", "years", "Sep", "under"])


@given(st.lists(st.text() | st.lists(pieces, max_size=6).map("".join), min_size=20, max_size=20))
def test_any_text_is_a_sound_label_or_an_age_error(texts):
    for text in texts:
        try:
            age, low, high = parse_age(text)
        except AgeError:
            continue
        assert (low, high) == (None, None) or (age is None and 0 <= low <= high <= 130)
        assert age is None or 0 <= age <= 130
