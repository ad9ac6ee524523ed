"""A model as it is on a manifest's labelled rows: for scoring it, and for recalibrating it."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ageest_cli.errors import UserError
from ageest_cli.manifest.columns import CARRIED, IS_TEST, collect_columns, with_known_columns
from ageest_cli.manifest.read import count_rows
from ageest_cli.progress import Advance, Note
from ageest_cli.protocols.leaks import read_seen, refuse_seen
from ageest_cli.runtime.age_model import BUNDLED_MODEL, AgeModel
from ageest_cli.schema import Header, Split
from ageest_cli.scoring.estimates import estimate_columns
from ageest_cli.training.rows import Rows, labelled_rows

Outputs = tuple[NDArray[np.float32], NDArray[np.float32]]  # ages, and probabilities of each year


def score_as_is(
    table: pl.LazyFrame,
    model_path: Path | None,
    *,
    split: Split | None,
    level: float,
    over: Sequence[int],
    threads: int,
    note: Note,
    advance: Advance,
) -> pl.DataFrame:
    """Predictions for the rows of `split`; by default the test rows, or all if there are none."""
    model = AgeModel.load(model_path, threads=1)
    parts = with_known_columns(table, "split")
    if split is None and parts.select(IS_TEST.any()).collect().item():
        split = Split.TEST
    if split:
        table = parts.filter(pl.col("split") == split.value)
        if not count_rows(table):
            raise UserError(
                f"The manifest has no {split} rows; make some with `ageest make-folds`."
            )
    rows = labelled_rows(table, threads, note)
    method = f"{model.header.name} as it is, on {f'the {split}' if split else 'all'} rows."
    if split in (Split.TRAIN, Split.VALIDATION):
        method += " It may have seen them, so this is no held-out score."
    else:
        refuse_seen(rows.frame, read_seen(model_path or BUNDLED_MODEL), model.header.name)
        named = not collect_columns(rows.frame, "subject")["subject"].has_nulls()
        method += f" They are held out by {'subject' if named else 'photo only'}."
    outputs = run_model(model, rows, threads, advance)
    return with_predictions(rows.frame, model.header, outputs, method, level, over)


def run_model(model: AgeModel, rows: Rows, threads: int, advance: Advance) -> Outputs:
    net = model.header.architecture
    outputs = rows.map_frames(
        model.run, net.framing, net.input_size, threads=threads, stage="Estimating", advance=advance
    )
    ages, probabilities = zip(*outputs, strict=True)
    return np.concatenate(ages), np.concatenate(probabilities)


def with_predictions(
    frame: pl.DataFrame,
    header: Header,
    outputs: Outputs,
    method: str,
    level: float,
    over: Sequence[int],
) -> pl.DataFrame:
    """The rows as `eval --predictions` writes them."""
    columns = estimate_columns(header, *outputs, level=level, over=over)
    return frame.select(CARRIED).with_columns(
        *(pl.Series(name, values) for name, values in columns.items()),
        eval_method=pl.lit(method),
        eval_history=pl.when(pl.int_range(pl.len()) == 0).then(pl.lit(json.dumps(header.history))),
    )
