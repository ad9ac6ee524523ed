"""A new calibration for a checkpoint, from a user's own labelled photos."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ageest_cli.errors import UserError
from ageest_cli.manifest.columns import LABEL_HIGH, LABEL_LOW
from ageest_cli.models.checkpoint import Checkpoint
from ageest_cli.progress import Advance, Note
from ageest_cli.protocols.leaks import refuse_seen, seen_keys
from ageest_cli.runtime.age_model import BUNDLED_MODEL, AgeModel
from ageest_cli.scoring.calibration import MIN_FACES, fit_calibration
from ageest_cli.training.evaluate import run_model
from ageest_cli.training.rows import IS_TRAINABLE, Rows, digest, rows_to_learn_from
from ageest_cli.training.trainer import data_sets


def recalibrate(
    table: pl.LazyFrame,
    model_path: Path | None,
    threads: int,
    note: Note,
    advance: Advance,
) -> Checkpoint:
    """The same weights, with intervals and probabilities that fit the table's rows but its test."""
    checkpoint = Checkpoint.read(model_path or BUNDLED_MODEL)
    header = checkpoint.header
    rows = Rows(rows_to_learn_from(table, threads, note).table.filter(IS_TRAINABLE))
    if len(rows.frame) < MIN_FACES:
        raise UserError(
            f"Calibration needs {MIN_FACES} labelled faces, and the manifest has "
            f"{len(rows.frame)}; add photos, a few hundred if you can."
        )
    refuse_seen(rows.frame, checkpoint.seen, header.name, "calibrate on other photos")
    outputs = run_model(AgeModel.load(model_path, threads=1), rows, threads, advance)
    calibration = fit_calibration(*outputs, *rows.frame.select(LABEL_LOW, LABEL_HIGH))
    note(f"Calibrated on {len(rows.frame):,} faces.")
    header = replace(
        header,
        name=f"{header.name.rpartition('-')[0]}-{digest(header.name, calibration)[:8]}",
        calibration=calibration,
        trained_on=header.trained_on + data_sets(rows.frame, "calibration"),
    )
    return Checkpoint(
        header, checkpoint.weights, np.union1d(checkpoint.seen, seen_keys(rows.frame))
    )
