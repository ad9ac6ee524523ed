"""Saved runs, scored and compared: what `ageest report` shows."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl

from ageest_cli.errors import UsageError, UserError
from ageest_cli.manifest.read import read_manifests
from ageest_cli.reports.predictions import scored_rows
from ageest_cli.reports.score_tables import comparison_table, runs_table, score_tables
from ageest_cli.reports.scores import compare_predictions, score_predictions
from ageest_cli.reports.table import Table
from ageest_cli.scoring.thresholds import DEFAULT_MAX_PASS_RATE
from ageest_cli.streams import STANDARD_STREAM, input_name

History = list[dict[str, float]]


@dataclass(frozen=True)
class Run:
    name: str
    rows: pl.DataFrame
    scores: dict[str, Any]
    histories: list[History]  # one for each fold

    def tables(self) -> list[Table]:
        return score_tables(self.scores)

    def age_bands(self) -> list[dict[str, Any]]:
        """The scores by ageest's own bands, also where the user has a column of that name."""
        if "age_band" not in self.rows:
            return self.scores["by"]["age_band"]
        return score_predictions(self.rows.drop("age_band"), by=["age_band"])["by"]["age_band"]


@dataclass(frozen=True)
class Comparison:
    first: Run
    second: Run
    scores: dict[str, Any]

    def table(self) -> Table:
        return comparison_table(self.scores, self.first.name, self.second.name)


@dataclass(frozen=True)
class Report:
    runs: list[Run]
    comparisons: list[Comparison]  # of the first run with each other one that shares faces with it

    @classmethod
    def read(
        cls,
        sources: Sequence[Path],
        *,
        by: Sequence[str] = (),
        threshold: int | None = None,
        max_pass_rate: float = DEFAULT_MAX_PASS_RATE,
        seed: int = 0,
    ) -> Self:
        """Score each predictions file as a run. No source, or `-`, is standard input."""
        runs, by = [], ["age_band", *by]
        for name, source in _named(sources or [STANDARD_STREAM]).items():
            table = read_manifests([source]).drop("crop", strict=False).collect()
            rows = scored_rows(table, input_name(source))
            scores = score_predictions(
                table, by=by, threshold=threshold, max_pass_rate=max_pass_rate, seed=seed
            )
            runs.append(Run(name, rows, scores, _histories(rows, source)))
        first, *others = runs
        comparisons = [
            Comparison(first, other, paired)
            for other in others
            if (paired := compare_predictions(first.rows, other.rows, seed=seed))
        ]
        return cls(runs, comparisons)

    def unpaired(self) -> list[Run]:
        """The later runs that have no face in common with the first."""
        paired = {comparison.second.name for comparison in self.comparisons}
        return [run for run in self.runs[1:] if run.name not in paired]

    def summary(self) -> Table:
        return runs_table({run.name: run.scores for run in self.runs})

    def to_json(self) -> str:
        comparisons = [
            {"first": pair.first.name, "second": pair.second.name, **pair.scores}
            for pair in self.comparisons
        ]
        runs = {run.name: run.scores for run in self.runs}
        return json.dumps({"runs": runs, "comparisons": comparisons}, allow_nan=False)

    def to_markdown(self) -> str:
        tables = [self.summary(), *(pair.table() for pair in self.comparisons)]
        parts = [table.markdown() for table in tables]
        for run in self.runs:
            parts += [table.markdown(prefix=f"{run.name}: ") for table in run.tables()]
        return "\n\n".join(parts)


def _named(sources: Sequence[Path]) -> dict[str, Path]:
    """Each run by its file's name, with the folders too where names alone would clash."""
    stems = [Path(input_name(source)).stem for source in sources]
    names = stems if len(set(stems)) == len(stems) else list(map(input_name, sources))
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"{twice[0]} is named twice; name each run once.")
    return dict(zip(names, sources, strict=True))


def _histories(rows: pl.DataFrame, source: Path) -> list[History]:
    try:
        histories = [
            [
                {key: float(value) for key, value in record.items() if value is not None}
                for record in json.loads(text)
            ]
            for text in rows["eval_history"].drop_nulls().unique(maintain_order=True)
        ]
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(
            f"{input_name(source)} has a damaged eval_history column; drop it."
        ) from error
    return [history for history in histories if history]
