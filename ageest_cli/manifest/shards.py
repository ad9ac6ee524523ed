"""Cutting a table into shards, and joining the shards' outputs back into the whole."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, starmap
from pathlib import Path

import numpy as np
import polars as pl

from ageest_cli.errors import UserError
from ageest_cli.manifest.columns import Table, collect_columns
from ageest_cli.manifest.read import BATCH_ROWS, concatenate
from ageest_cli.manifest.write import spool
from ageest_cli.sharding import SHARD_COLUMNS, Shard
from ageest_cli.streams import input_name

INDEX, COUNT, ROW = SHARD_COLUMNS
_MOST_LISTED = 10


def with_shard_marks(table: Table, shard: Shard) -> Table:
    """Mark every row of a whole job's input with its place. The caller then keeps its own rows."""
    marked = table.drop(SHARD_COLUMNS, strict=False).with_row_index(ROW)
    return marked.select(
        pl.exclude(ROW),
        pl.lit(shard.index, pl.Int64).alias(INDEX),
        pl.lit(shard.count, pl.Int64).alias(COUNT),
        pl.col(ROW).cast(pl.Int64),
    )


def take_shard(table: Table, shard: Shard) -> Table:
    """The rows that `Shard.take` would give, marked."""
    return with_shard_marks(table, shard).filter(pl.col(ROW) % shard.count == shard.index)


def is_shard(table: pl.LazyFrame) -> bool:
    return set(SHARD_COLUMNS) <= set(table.collect_schema())


def join_shards(
    tables: Sequence[pl.LazyFrame], sources: Sequence[Path], partial: bool
) -> pl.LazyFrame:
    """The whole job's output, in its order and without the marks, if each shard is there once.

    A `partial` join keeps the marks, so that the other shards can be added later.
    """
    schema = concatenate(tables, sources).collect_schema()
    marks = [collect_columns(table, *SHARD_COLUMNS) for table in tables]
    shards = _distinct_shards(marks, sources)
    if not partial:
        _require_all(shards, marks)
    runs = [(table, rows[ROW]) for table, rows in zip(tables, marks, strict=True) if len(rows)]
    whole = spool(_interleave(runs, schema))
    return whole if partial else whole.drop(SHARD_COLUMNS)


def _interleave(
    runs: Sequence[tuple[pl.LazyFrame, pl.Series]], schema: pl.Schema
) -> Iterator[pl.DataFrame]:
    """The rows of all tables by their places, a window at a time.

    polars' own `sort` and `merge_sorted` hold every crop in memory.
    """
    rows_of_each = BATCH_ROWS // 2 if "crop" in schema else 16 * BATCH_ROWS
    everywhere = pl.concat([places for _, places in runs]).sort()
    firsts = everywhere.gather_every(rows_of_each * max(len(runs), 8)).unique(maintain_order=True)
    windows = []
    for table, places in runs:
        ordered = table if places.is_sorted() else table.sort(ROW, maintain_order=True)
        edges = [*places.sort().search_sorted(firsts, "left"), len(places)]
        windows.append([ordered.slice(start, end - start) for start, end in pairwise(edges)])
    for parts in zip(*windows, strict=True):
        frames = [schema.to_frame(), *(part.collect() for part in parts)]
        yield pl.concat(frames, how="diagonal_relaxed").sort(ROW, maintain_order=True)


def _distinct_shards(marks: Sequence[pl.DataFrame], sources: Sequence[Path]) -> set[Shard]:
    owners: dict[Shard, str] = {}
    for rows, name in zip(marks, map(input_name, sources), strict=True):
        if len(rows.drop_nulls()) < len(rows):
            raise UserError(f"{name} has rows from no shard; merge the shards by themselves first.")
        for shard in starmap(Shard, rows.select(INDEX, COUNT).unique().iter_rows()):
            if shard in owners:
                raise UserError(
                    f"Shard {shard} is in both {owners[shard]} and {name}; "
                    "pass each once, and merge one job at a time."
                )
            owners[shard] = name
    if len(counts := sorted({shard.count for shard in owners})) > 1:
        raise UserError(
            f"Some shards are of {counts[0]} and some of {counts[1]}; run all with the same N."
        )
    return set(owners)


def _require_all(shards: set[Shard], marks: Sequence[pl.DataFrame]) -> None:
    count = next(iter(shards)).count
    absent = (index for index in range(count) if Shard(index, count) not in shards)
    missing, listed = count - len(shards), list(islice(absent, _MOST_LISTED))
    empty_files = sum(rows.is_empty() for rows in marks)
    places = pl.concat(marks)[ROW].to_numpy()
    last_place = places.max()
    # A job with fewer items than shards leaves the last shards without a row to carry their mark.
    if missing and (missing > empty_files or listed[0] <= last_place):
        names = ", ".join(f"{index}/{count}" for index in listed)
        names += ", ..." * (missing > len(listed))
        raise UserError(
            f"The job has {count} shards, with {missing} missing ({names}); "
            "run what is missing and pass them all, or add --partial."
        )
    present = np.unique(places)
    if len(gaps := np.flatnonzero(present != np.arange(len(present)))):
        raise UserError(
            f"The shards lack {last_place + 1 - len(present):,} of the job's items, from number "
            f"{gaps[0] + 1:,}; run again any that was cut short, or add --partial."
        )
