"""Cutting a table into shards, and joining the shards' outputs back into the whole."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from ageest_cli.errors import UserError
from ageest_cli.manifest.columns import Table, collect_columns
from ageest_cli.manifest.read import concatenate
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
    owners: dict[Shard, Path] = {}
    empty, last_place, runs = 0, -1, []
    for table, source in zip(tables, sources, strict=True):
        marks = collect_columns(table, *SHARD_COLUMNS)
        if marks.drop_nulls().height < marks.height:
            raise UserError(
                f"{input_name(source)} has rows that come from no shard; merge the shards by "
                "themselves first."
            )
        for index, count in marks.select(INDEX, COUNT).unique().iter_rows():
            if (shard := Shard(index, count)) in owners:
                raise UserError(
                    f"Shard {shard} is in both {input_name(owners[shard])} and "
                    f"{input_name(source)}; pass each once, and merge one job at a time."
                )
            owners[shard] = source
        empty += marks.is_empty()
        last_place = max(last_place, marks[ROW].to_numpy().max(initial=-1))
        run = pl.concat([pl.LazyFrame(schema=schema), table], how="diagonal_relaxed")
        runs.append(run if marks[ROW].is_sorted() else run.sort(ROW, maintain_order=True))
    whole = pl.merge_sorted(runs, key=ROW, maintain_order=True)
    if partial:
        return whole
    _require_all(owners, empty, last_place)
    return whole.drop(SHARD_COLUMNS)


def _require_all(owners: dict[Shard, Path], empty_files: int, last_place: int) -> None:
    count, *others = sorted({shard.count for shard in owners})
    if others:
        raise UserError(
            f"Some shards are of {count} and some of {others[0]}; run them all with the same N."
        )
    absent = (index for index in range(count) if Shard(index, count) not in owners)
    missing, listed = count - len(owners), list(islice(absent, _MOST_LISTED))
    # A job with fewer items than shards leaves the last shards without a row to carry their mark.
    if missing and (missing > empty_files or listed[0] <= last_place):
        names = ", ".join(f"{index}/{count}" for index in listed)
        names += ", ..." * (missing > len(listed))
        raise UserError(
            f"The job has {count} shards, with {missing} missing ({names}); "
            "run what is missing and pass them all, or add --partial."
        )
