"""Print a published table as Markdown, with the runs in a folder beside the paper's figures.

Example: python -m benchmarks.paper_tables table2 out/table2
"""

import argparse
import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ageest_cli.errors import UserError
from ageest_cli.reports.runs import Report, Run
from ageest_cli.reports.scores import compare_predictions
from ageest_cli.reports.table import Table
from ageest_cli.scoring.samples import ratio

PUBLISHED = tomllib.loads(Path(__file__).with_name("published.toml").read_text("utf-8"))
NOT_RUN = "not run"
TITLES = {
    "mae": "MAE",
    "cs5": "CS(5) %",
    "accuracy": "Accuracy %",
    "one_off": "1-off %",
    "class_accuracy": "Accuracy %",
    "class_one_off": "1-off %",
}

Paper = dict[str, Any]  # a table of published.toml


def tables(name: str, folder: Path) -> Iterator[Table]:
    paper = PUBLISHED[name]
    files = [folder / f"{row}.parquet" for row in paper["rows"]]
    runs = {file.stem: Report.read([file]).runs[0] for file in files if file.exists()}
    settings = folder / "settings.txt"
    notes = settings.read_text("utf-8").splitlines() if runs and settings.exists() else []
    yield scores_table(paper, runs, notes)
    if claims := claims_table(paper, runs):
        yield claims
    for row, run in runs.items():
        if "confusion" in paper["rows"][row]:
            yield confusion_table(run, paper["rows"][row]["confusion"])
    if name == "table1":
        yield parameters_table(paper)
    if name == "multibranch":
        yield speed_table(paper, folder / "table5.json")


def scores_table(paper: Paper, runs: dict[str, Run], notes: list[str]) -> Table:
    header = ["Row"]
    for measure in paper["measures"]:
        header += [TITLES[measure], "Paper"]
    first = paper["measures"][0]
    rows = []
    for row, published in paper["rows"].items():
        scores = _flat(runs[row].scores) if row in runs else None
        cells = [row]
        for measure in paper["measures"]:
            cells.append(_over_folds(measure, scores) if scores else NOT_RUN)
            cells.append(" ± ".join(_as_published(measure, v) for v in published.get(measure, ())))
        rows.append([*cells, _with_interval(first, scores, first) if scores else ""])
    counts = {(run.scores["n"], run.scores["folds"]) for run in runs.values()}
    sizes = [
        f"{faces:,} faces in {folds} folds; a ± figure is the mean and sd over folds."
        for faces, folds in sorted(counts)
    ]
    pooled = f"Pooled {TITLES[first]} (95% interval)"
    return Table(paper["title"], [*header, pooled], rows, [" ".join(sizes + notes)] if runs else [])


def claims_table(paper: Paper, runs: dict[str, Run]) -> Table | None:
    rows = []
    for first, second in paper["claims"]:
        if {first, second} <= runs.keys() and (
            paired := compare_predictions(runs[first].rows, runs[second].rows)
        ):
            cells = [_with_interval(m, paired[m], "difference", "+") for m in paper["measures"]]
            rows.append([f"{first} less {second}", *cells])
    header = ["Rows", *(TITLES[measure] for measure in paper["measures"])]
    return Table("Paired differences (95% interval)", header, rows) if rows else None


def confusion_table(run: Run, published: list[list[float]]) -> Table:
    groups = run.scores["groups"]
    counts = np.array(groups["confusion"])
    shares = np.nan_to_num(100 * ratio(counts, counts.sum(1, keepdims=True)))
    rows = [
        [name, *(f"{our:.1f} ({their:.1f})" for our, their in zip(ours, theirs, strict=True))]
        for name, ours, theirs in zip(groups["names"], shares, published, strict=True)
    ]
    title = f"{run.name}: % of each labelled group by predicted group (the paper's in brackets)"
    return Table(title, ["Label", *groups["names"]], rows)


def parameters_table(paper: Paper) -> Table:
    published = {row.split("-")[0]: figures["parameters"] for row, figures in paper["rows"].items()}
    rows = [
        [backbone, f"{parameter_count(f'table1-{backbone}-random') / 1e6:.2f}", f"{millions:g}"]
        for backbone, millions in published.items()
    ]
    return Table("Parameters of the published recipes", ["Backbone", "Millions", "Paper"], rows)


def speed_table(paper: Paper, bench_file: Path) -> Table:
    measured, notes = {}, ["The paper's times are from a Jetson TX1."]
    if bench_file.exists():
        bench = json.loads(bench_file.read_bytes())
        measured = {
            model["name"]: (f"{model['file_bytes'] / 1e6:.1f}", f"{model['latency_ms']['p50']:.1f}")
            for model in bench["models"]
        }
        notes.append(f"Ours are medians on one thread of: {bench['hardware']['cpu']}.")
    rows = []
    for backbone in measured or paper["rows"]:
        size, time = measured.get(backbone, (NOT_RUN, NOT_RUN))
        published = paper["rows"].get(backbone, {})
        their_size, their_time = (published.get(key, "") for key in ("megabytes", "milliseconds"))
        rows.append([backbone, size, str(their_size), time, str(their_time)])
    header = ["Backbone", "MB", "Paper", "ms a face", "Paper"]
    return Table("Del Coco et al., Table 5: size and latency", header, rows, [" ".join(notes)])


def parameter_count(recipe: str) -> int:
    import torch

    from ageest_cli.training.job import Job
    from ageest_cli.training.recipe import resolve
    from ageest_cli.training.start import make_start

    with torch.device("meta"):  # shapes without weights
        net = make_start(resolve(recipe, {"init": "random"}), Job()).net
    return sum(parameter.numel() for parameter in net.parameters())


def _flat(scores: dict[str, Any]) -> dict[str, Any]:
    return (scores["groups"] or {}) | scores


def _over_folds(measure: str, scores: dict[str, Any]) -> str:
    """The mean and sd over folds, or the pooled figure of a measure that has none."""
    if scores.get(f"{measure}_fold_sd") is None:
        return _figure(measure, scores[measure])
    return " ± ".join(_figure(measure, scores[f"{measure}_fold_{key}"]) for key in ("mean", "sd"))


def _with_interval(measure: str, scores: dict[str, Any], key: str, sign: str = "") -> str:
    ends = " to ".join(_figure(measure, end, sign) for end in scores[f"{key}_ci"] or ())
    return _figure(measure, scores[key], sign) + (f" ({ends})" if ends else "")


def _figure(measure: str, value: float, sign: str = "") -> str:
    return f"{value:{sign}.2f}" if measure == "mae" else f"{100 * value:{sign}.1f}"


def _as_published(measure: str, value: float) -> str:
    return f"{value:.2f}" if measure == "mae" else str(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=PUBLISHED)
    parser.add_argument("folder", type=Path, help="holds each row's predictions as ROW.parquet")
    arguments = parser.parse_args()
    try:
        print(*(each.markdown() for each in tables(arguments.table, arguments.folder)), sep="\n\n")
    except UserError as error:
        parser.exit(error.exit_code, f"{error}\n")


if __name__ == "__main__":
    main()
