"""Ages as people write them: a number, a range, or nothing."""

import re

from ageest_cli.schema import MAX_AGE


def parse_age(text: str) -> dict[str, float]:
    """The manifest's label columns for `text`."""
    if match := re.fullmatch(r"(\d+)-(\d+)", text):
        return {"age_min": float(match[1]), "age_max": float(match[2])}
    if match := re.fullmatch(r"more than (\d+)", text):
        return {"age_min": float(match[1]), "age_max": MAX_AGE}
    return {"age": float(text)}
