"""Scores as tables for people to read."""

from collections.abc import Mapping
from typing import Any

from ageest_cli.reports.table import Table

Scores = Mapping[str, Any]

_AGE_MEASURES = {
    "mae": "MAE",
    "bias": "Bias",
    "cs5": "CS(5)",
    "coverage": "Coverage",
    "width": "Width",
}
_GROUP_MEASURES = {
    "accuracy": "Accuracy",
    "one_off": "1-off",
    "class_accuracy": "Accuracy, mean of classes",
    "class_one_off": "1-off, mean of classes",
}
_FORMATS = {"mae": ".2f", "bias": "+.2f", "width": ".2f", "error_ratio": ".2f"}  # others are shares
_YEARS_SHOWN = range(-8, 13)  # around the threshold
_MISSING = "-"


def figure(scores: Scores, key: str, *, interval: bool = True, style: str | None = None) -> str:
    """A score as text, such as `3.21 (2.90 to 3.55)`."""
    style = style or _style(key)
    if scores[key] is None:
        return _MISSING
    ends = scores.get(f"{key}_ci") if interval else None
    return f"{scores[key]:{style}}" + (f" ({ends[0]:{style}} to {ends[1]:{style}})" if ends else "")


def spread(scores: Scores, key: str, over: str = "fold") -> str:
    """A score's mean over folds or subjects as text, such as `3.21 ± 1.10`."""
    mean, sd = scores.get(f"{key}_{over}_mean"), scores.get(f"{key}_{over}_sd")
    return _MISSING if sd is None else f"{mean:{_style(key)}} ± {sd:{_style(key)}}"


def score_tables(scores: Scores) -> list[Table]:
    """All that one run's scores say."""
    tables = [_age_table(scores)]
    if scores["groups"]:
        tables += [_group_table(scores["groups"], scores["folds"]), _confusion(scores["groups"])]
    tables += [_by_table(column, parts) for column, parts in scores["by"].items()]
    if scores["threshold"]:
        tables += _threshold_tables(scores["threshold"])
    return tables


def runs_table(runs: Mapping[str, Scores]) -> Table:
    """The main scores of several runs, a row each."""
    no_groups = dict.fromkeys(_GROUP_MEASURES)
    rows = [
        [
            name,
            f"{scores['n']:,}",
            figure(scores, "mae"),
            spread(scores, "mae"),
            *(figure(scores, key, interval=False) for key in ("cs5", "coverage")),
            *(
                figure(scores["groups"] or no_groups, key, interval=False)
                for key in ("accuracy", "one_off")
            ),
        ]
        for name, scores in runs.items()
    ]
    header = [
        "Run",
        "Faces",
        "MAE (95% CI)",
        "Over folds",
        "CS(5)",
        "Coverage",
        "Accuracy",
        "1-off",
    ]
    methods = [f"{name}: {scores['method']}" for name, scores in runs.items() if scores["method"]]
    return Table("Runs", header, rows, methods)


def comparison_table(comparison: Scores, first: str, second: str) -> Table:
    rows = [
        [
            label,
            *(figure(pair, run, style=_style(key)) for run in ("first", "second")),
            figure(pair, "difference", style="+" + _style(key).lstrip("+")),
        ]
        for key, label in (_AGE_MEASURES | _GROUP_MEASURES).items()
        if (pair := comparison[key])["difference"] is not None
    ]
    note = (
        f"Only {first} gets {comparison['only_first_right']:,} right, and only {second} "
        f"{comparison['only_second_right']:,}: within five years, or in the label's group."
    )
    title = f"{first} against {second}, on the {_count(comparison['n'], 'face')} that both scored"
    return Table(title, ["Measure", first, second, "Difference (95% CI)"], rows, [note])


def _style(key: str) -> str:
    return _FORMATS.get(key, ".1%")


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def _age_table(scores: Scores) -> Table:
    rows = [[label, figure(scores, key)] for key, label in _AGE_MEASURES.items()]
    if scores["subjects"] > 1:
        rows.insert(1, ["MAE over subjects", spread(scores, "mae", "subject")])
    if scores["folds"] > 1:
        rows.insert(1, ["MAE over folds", spread(scores, "mae")])
    curve = ", ".join(f"{years}: {scores['cs_curve'][years]:.1%}" for years in (1, 2, 3, 5, 10))
    notes = [f"Within so many years: {curve}."]
    if scores["method"]:
        notes.append(scores["method"])
    notes.append(f"Confidence intervals resample {'subjects' if scores['subjects'] else 'photos'}.")
    if scores["whole_photo"]:
        photos = _count(scores["whole_photo"], "photo")
        notes.append(f"No face was found in {photos}, so the whole photo stood in.")
    if scores["without_estimate"]:
        left_out = _count(scores["without_estimate"], "labelled row")
        notes.append(f"Not scored, for lack of an estimate: {left_out}.")
    if scores["n_ranges"]:
        labels = _count(scores["n_ranges"], "label")
        notes.append(f"For {labels} given as a range, the error is the distance to that range.")
    title = f"Ages of {_count(scores['n'], 'face')}"
    title += f" of {_count(scores['subjects'], 'subject')}" if scores["subjects"] else ""
    title += f" in {scores['folds']:,} folds" if scores["folds"] > 1 else ""
    return Table(title, ["Measure", "Score (95% CI)"], rows, notes)


def _group_table(groups: Scores, folds: int) -> Table:
    columns = 3 if folds > 1 else 2
    header = ["Measure", "Score (95% CI)", "Over folds"]
    rows = [[name, figure(groups, k), spread(groups, k)] for k, name in _GROUP_MEASURES.items()]
    title = f"Age groups of {_count(groups['n'], 'face')}"
    return Table(title, header[:columns], [row[:columns] for row in rows])


def _confusion(groups: Scores) -> Table:
    rows = [
        [name, *(f"{count:,}" for count in counts)]
        for name, counts in zip(groups["names"], groups["confusion"], strict=True)
    ]
    return Table("Faces by label and predicted group", ["Label", *groups["names"]], rows)


def _by_table(column: str, parts: list[Scores]) -> Table:
    rows = [
        [
            "(none)" if part["value"] is None else part["value"],
            f"{part['n']:,}",
            figure(part, "mae"),
            *(figure(part, key, interval=False) for key in ("bias", "coverage", "width")),
            figure(part, "error_ratio"),
        ]
        for part in parts
    ]
    header = [column, "Faces", "MAE (95% CI)", "Bias", "Coverage", "Width", "Ratio (95% CI)"]
    note = "Ratio: this MAE over that of all faces of the same ages."
    return Table(f"By {column}", header, rows, [note])


def _threshold_tables(check: Scores) -> list[Table]:
    rows = [
        [str(rate["challenge"]), figure(rate, "minors_passed"), figure(rate, "adults_stopped")]
        for rate in check["challenges"]
    ]
    notes = [
        "A face passes when its predicted age is the challenge age or more.",
        f"Lowest challenge age that passes at most {check['max_pass_rate'] * 100:g}% of minors: "
        f"{check['lowest_challenge'] or 'none'}; with the whole interval under that rate: "
        f"{check['lowest_challenge_confident'] or 'none'}.",
    ]
    if check["undecided"]:
        notes.append(f"Left out: {_count(check['undecided'], 'range')} across the threshold.")
    title = f"Threshold {check['age']}: {_count(check['minors'], 'minor')}"
    title += f" and {_count(check['adults'], 'adult')}"
    header = ["Challenge", "Minors passed (95% CI)", "Adults stopped (95% CI)"]
    overall = Table(title, header, rows, notes)

    main = [rate for rate in check["challenges"] if rate["main"]]
    rows = [
        [
            f"{age} {'passed' if age < check['age'] else 'stopped'}",
            f"{year[0]['n']:,}",
            *(figure(rate, "wrong") for rate in year),
        ]
        for year in zip(*(rate["by_age"] for rate in main), strict=True)
        if (age := year[0]["age"]) - check["age"] in _YEARS_SHOWN
    ]
    header = ["Age", "Faces", *(f"Challenge {rate['challenge']}" for rate in main)]
    by_year = Table("Minors passed and adults stopped by year of age (95% CI)", header, rows)
    return [overall, by_year] if rows else [overall]
