"""Dealing whole groups out, so that each part gets its share of every data set and age."""

import hashlib

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ageest_cli.manifest.columns import LABEL_HIGH, LABEL_LOW, PERSON, with_known_columns
from ageest_cli.schema import MAX_AGE

Mask = NDArray[np.bool_]

_BAND_YEARS = 5
_AGE = ((LABEL_LOW + LABEL_HIGH) / 2).fill_nan(None).clip(0, MAX_AGE)
_COLUMNS = ("dataset", "subject", "photo_hash", "fingerprint", "path", "age", "age_min", "age_max")


def draw(frame: pl.DataFrame, share: float, salt: str, free: Mask) -> Mask:
    """Pick `share` of each data set's rows, in whole groups whose rows are all `free`.

    Each age band takes its groups in the order of their hashes. Adding or removing a few rows
    therefore moves only the few groups at the ends of the bands.
    """
    rows = _describe(frame).with_columns(free=free)
    groups = _groups(rows, salt, free=pl.col("free").all()).sort("dataset", "band", "rank")
    picked: list[int] = []
    for dataset in groups.partition_by("dataset", maintain_order=True):
        quota = share * dataset["size"].to_numpy().sum()
        # A group that would overfill the part by itself is left out, and the others make up for it.
        fitting = dataset.filter(pl.col("size") < 2 * quota)
        rate, due = quota / max(1, fitting["size"].to_numpy().sum()), 0.0
        for band in fitting.partition_by("band", maintain_order=True):
            due += rate * band["size"].to_numpy().sum()
            for group, size in band.filter("free").select("group", "size").iter_rows():
                if size < 2 * due:
                    picked.append(group)
                    due -= size
    candidates = groups.filter("free").sort("size", "rank")["group"]
    if share and not picked:
        picked = candidates.head(1).to_list()
    if len(picked) == len(candidates):  # something must be left to train on
        picked = candidates.head(-1).to_list()
    return np.isin(rows["group"].to_numpy(), picked)


def deal(frame: pl.DataFrame, folds: int, salt: str) -> NDArray[np.int64]:
    """Each row's fold. Large groups go first, each to the fold that has least of its ages."""
    rows = _describe(frame).with_columns(
        cell=pl.struct("dataset", _band(pl.col("age"))).rank("dense") - 1
    )
    groups = _groups(rows, salt, cells=pl.col("cell")).sort(
        -pl.col("size").log(2).floor(), "dataset", "band", "rank"
    )
    filled = np.zeros((rows["cell"].n_unique(), folds), int)
    sizes = np.zeros(folds, int)
    chosen = []
    for cells in groups["cells"].to_list():
        fold = np.lexsort((sizes, filled[cells].sum(axis=0)))[0]
        for cell in cells:
            filled[cell, fold] += 1
        sizes[fold] += len(cells)
        chosen.append(fold)
    return rows["group"].replace_strict(groups["group"], pl.Series(chosen)).to_numpy()


def _describe(frame: pl.DataFrame) -> pl.DataFrame:
    content = pl.coalesce(PERSON, "photo_hash", pl.col("fingerprint").bin.encode("hex"), "path")
    return with_known_columns(frame, *_COLUMNS).select(
        "group",
        pl.col("dataset").fill_null(""),
        age=_AGE,
        content=content.fill_null(pl.col("group").cast(pl.String)),
    )


def _groups(rows: pl.DataFrame, salt: str, **more: pl.Expr) -> pl.DataFrame:
    """A row a group, with a `rank` that depends only on `salt` and on what the group holds."""
    groups = rows.group_by("group").agg(
        pl.col("dataset", "content").min(),
        band=_band(pl.col("age").median()),
        size=pl.len().cast(pl.Int64),
        **more,
    )
    ranks = [hashlib.sha256(f"{salt}/{text}".encode()).digest() for text in groups["content"]]
    return groups.with_columns(rank=pl.Series(ranks, dtype=pl.Binary))


def _band(age: pl.Expr) -> pl.Expr:
    return (age // _BAND_YEARS).fill_null(-1)
