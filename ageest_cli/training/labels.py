"""The labels of a table's rows, as tensors."""

from dataclasses import dataclass
from typing import Self

import polars as pl
import torch
from torch import Tensor

from ageest_cli.errors import UserError
from ageest_cli.manifest.columns import LABEL_HIGH, LABEL_LOW, with_known_columns
from ageest_cli.schema import MAX_AGE


@dataclass(frozen=True)
class Labels:
    low: Tensor
    high: Tensor
    source: Tensor  # an index into `sources`
    sources: list[str]

    @classmethod
    def of(cls, frame: pl.DataFrame, source_column: str, device: torch.device) -> Self:
        frame = with_known_columns(frame, "dataset")
        if source_column not in frame.columns:
            raise UserError(f"The manifest has no column {source_column}; change source_column.")
        source = pl.col(source_column).cast(pl.String).fill_null("")
        columns = frame.select(
            LABEL_LOW.clip(0, MAX_AGE).cast(pl.Float32),
            LABEL_HIGH.clip(0, MAX_AGE).cast(pl.Float32),
            index=source.rank("dense").cast(pl.Int64) - 1,
        )
        low, high, index = (torch.tensor(column.to_numpy()).to(device) for column in columns)
        return cls(low, high, index, frame.select(source.unique().sort()).to_series().to_list())

    @property
    def middle(self) -> Tensor:
        return (self.low + self.high) / 2
