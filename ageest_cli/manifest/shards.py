"""Cutting a table into shards, and joining the shards' outputs back into the whole."""

import polars as pl

from ageest_cli.manifest.columns import Table
from ageest_cli.sharding import SHARD_COLUMNS, Shard

INDEX, COUNT, ROW = SHARD_COLUMNS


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
