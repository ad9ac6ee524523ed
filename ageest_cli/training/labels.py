"""The labels of a table's rows, as tensors."""

from dataclasses import dataclass
from typing import Self

import polars as pl
import torch
from torch import Tensor

from ageest_cli.manifest.columns import LABEL_HIGH, LABEL_LOW, collect_columns
from ageest_cli.schema import MAX_AGE

DATASET_NAME = pl.col("dataset").fill_null("unnamed")


@dataclass(frozen=True)
class Labels:
    low: Tensor
    high: Tensor
    dataset: Tensor  # an index into `datasets`
    datasets: list[str]

    @classmethod
    def of(cls, frame: pl.DataFrame, device: torch.device) -> Self:
        columns = collect_columns(frame, "age", "age_min", "age_max", "dataset").select(
            LABEL_LOW.clip(0, MAX_AGE).cast(pl.Float32),
            LABEL_HIGH.clip(0, MAX_AGE).cast(pl.Float32),
            index=DATASET_NAME.rank("dense").cast(pl.Int64) - 1,
            name=DATASET_NAME,
        )
        low, high, index = (torch.tensor(column.to_numpy()).to(device) for column in columns[:, :3])
        return cls(low, high, index, sorted(columns["name"].unique()))

    @property
    def middle(self) -> Tensor:
        return (self.low + self.high) / 2
