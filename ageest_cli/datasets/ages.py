"""Ages as people write them: a number, a range, or nothing."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from ageest_cli.schema import MAX_AGE, OLDEST_PERSON

UNKNOWN = {"", "-", "?", "#n/a", "<na>", "n/a", "na", "nan", "none", "null", "unknown"}
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_UNIT = re.compile(r"(?<=[\d+]) ?(?:years?(?: old)?|yrs?|yo|y)\b")
_EXACT = re.compile(r"[+-]?\d+(?:[.,]\d+)?(?:e[+-]?\d+)?")
_RANGE = re.compile(rf"[(\[]?{_NUMBER} ?(?:-|to|\.\.) ?{_NUMBER}[)\]]?")
_PAIR = re.compile(r"([(\[]) ?(\d+(?:\.\d+)?) ?[,;] ?(\d+(?:\.\d+)?) ?([)\]])")
_FROM = re.compile(
    rf"(?:>=?|≥|more than|over|above) ?{_NUMBER}|{_NUMBER} ?(?:\+|(?:and|or) (?:over|older|above))"
)
_UP_TO = re.compile(rf"(<=|≤|up to|<|less than|under|below) ?{_NUMBER}")
_MONTH = r"(?:jan|feb|m[aä]r|mrz|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])\w*\.?"
_DATE = re.compile(rf"\d+\W+{_MONTH}(?:\W*\d+)?|{_MONTH}\W+\d+|\d+([-/.])\d+\1\d+(?:[ t].*)?")
_DASHES = dict.fromkeys(map(ord, "‐‑‒–—−"), "-")


class Label(NamedTuple):
    """The manifest's three label columns; all None for an unlabelled row."""

    age: float | None = None
    age_min: float | None = None
    age_max: float | None = None


class AgeError(ValueError):
    """Says what is wrong with an age and how to mend it; the caller says where it is."""


class DateInsteadOfAgeError(AgeError):
    """A range that a spreadsheet took for a date."""


@lru_cache(maxsize=4096)
def parse_age(text: str) -> Label:
    plain = " ".join(unicodedata.normalize("NFKC", text).translate(_DASHES).casefold().split())
    if plain in UNKNOWN:
        return Label()
    plain = _UNIT.sub("", plain)
    if _EXACT.fullmatch(plain):
        return Label(age=_years(plain))
    if _DATE.fullmatch(plain):
        raise DateInsteadOfAgeError(
            f"the age '{text}' is a date, as spreadsheets make of ranges like 3-9; "
            "format the column as text and type the range again"
        )
    if bounds := _bounds(plain):
        if bounds[0] > bounds[1]:
            raise AgeError(f"the range '{text}' ends before it starts; put the lower age first")
        return Label(None, *bounds)
    raise AgeError(f"'{text}' is not an age; write years, as in 25, 25.5, 25-32 or 60+")


def _bounds(plain: str) -> tuple[float, float] | None:
    if match := _RANGE.fullmatch(plain):
        return _years(match[1]), _years(match[2])
    if match := _PAIR.fullmatch(plain):
        # Adience's (25, 32) is inclusive; mixed brackets, as from pandas.cut, leave one end out.
        brackets = match[1] + match[4]
        return _years(match[2]) + (brackets == "(]"), _years(match[3]) - (brackets == "[)")
    if match := _FROM.fullmatch(plain):
        low = _years(match[1] or match[2])
        return low, max(low, float(MAX_AGE))
    if match := _UP_TO.fullmatch(plain):
        return 0.0, _years(match[2]) - (match[1] not in ("<=", "≤", "up to"))
    return None


def _years(number: str) -> float:
    years = float(number.replace(",", "."))
    if years < 0:
        raise AgeError(f"the age {number} is negative; leave it empty if it is unknown")
    if years > OLDEST_PERSON:
        looks_like = "a birth year" if 1800 <= years <= 2200 else f"over {OLDEST_PERSON}"
        raise AgeError(f"the age {number} is {looks_like}; give the age when the photo was taken")
    return years
