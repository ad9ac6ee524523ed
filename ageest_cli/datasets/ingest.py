"""From a data set's folder to a manifest."""

from pathlib import Path

import polars as pl

from ageest_cli.datasets.folder import Folder
from ageest_cli.datasets.registry import DATASETS
from ageest_cli.errors import UserError
from ageest_cli.manifest.columns import DTYPES, with_known_columns


def ingest(source: Path, name: str | None = None) -> pl.DataFrame:
    folder = Folder(source)
    dataset = DATASETS.get(name or "") or next(
        (dataset for dataset in DATASETS.values() if dataset.recognises(folder)), None
    )
    if dataset is None:
        raise UserError(f"{source} has no layout that ageest knows; name one with --dataset.")
    rows = [row | {"path": str(row["path"])} for row in dataset.read(folder)]
    table = pl.from_dicts(rows, infer_schema_length=None).lazy()
    first = ("path", "dataset", "subject", "age", "age_min", "age_max")
    table = with_known_columns(table.with_columns(dataset=pl.lit(dataset.name)), *first)
    table = table.cast({name: DTYPES[name] for name in table.collect_schema() if name in DTYPES})
    return table.select(*first, pl.exclude(first)).collect()
