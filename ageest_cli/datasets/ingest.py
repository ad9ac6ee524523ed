"""From a data set's folder, or a table of labels, to a manifest."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

import polars as pl

from ageest_cli.datasets import age_folders, table
from ageest_cli.datasets.dataset import Row
from ageest_cli.datasets.folder import Folder
from ageest_cli.datasets.label_file import HEADERS
from ageest_cli.datasets.registry import DATASETS
from ageest_cli.datasets.vocabulary import SPLITS
from ageest_cli.errors import UsageError, UserError
from ageest_cli.manifest.columns import DTYPES, IS_LABELLED
from ageest_cli.progress import Note
from ageest_cli.streams import input_name, seekable_input, utf8_path

TABLE, AGE_FOLDERS = "table", "age-folders"
_OWN_LAYOUTS = {
    TABLE: "a header, and a row for each photo",
    AGE_FOLDERS: "photos in folders named like 25 or 25-32",
}
_FIRST_COLUMNS = ("path", "dataset", "subject", "age", "age_min", "age_max")
_IMDB_WIKI = re.compile(r"(imdb|wiki)\.mat")
_ROWS_AT_A_TIME = 20_000


def ingest(
    source: Path,
    layout: str | None = None,
    *,
    name: str | None = None,
    photos: Path | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    note: Note = lambda message: None,
) -> pl.DataFrame:
    """The manifest of `source`. `layout` is as in --dataset; `note` is told the counts."""
    if not source.is_dir():
        seekable_input(source)
    if photos and not photos.is_dir():
        raise UserError(f"{photos} is not a folder; check --photos.")
    folder = Folder(source, photos)
    layout = (layout or (TABLE if columns or sheet else _recognise(folder))).lower()
    layouts = {key: dataset.layout for key, dataset in DATASETS.items()} | _OWN_LAYOUTS
    if layout not in layouts:
        raise UsageError(f"--dataset takes {', '.join(layouts)}, but not '{layout}'.")
    if layout != TABLE and (columns or sheet):
        raise UsageError(f"--column and --sheet are for tables; leave out --dataset {layout}.")
    rows: Iterable[Row]
    if layout == TABLE:
        rows = table.read(_the_table(folder), photos, columns or {}, sheet)
    elif layout == AGE_FOLDERS:
        rows = age_folders.read(folder)
    else:
        rows = DATASETS[layout].read(folder)
    manifest = _collect(rows)
    if manifest.is_empty():
        raise UserError(f"{input_name(source)} gave no rows; it should hold {layouts[layout]}.")
    default_name = pl.lit(layout if layout in DATASETS else _own_name(folder.root))
    manifest = manifest.with_columns(dataset=pl.coalesce(pl.lit(name), "dataset", default_name))
    for message in _summary(manifest, folder, layout):
        note(message)
    return manifest


def _own_name(root: Path) -> str:
    """Parts of one set (train.csv and test.csv, or train/ and test/) share their subjects."""
    names = (folder.name for folder in (root, *root.parents))
    return next(name for name in names if name.casefold() not in SPLITS)


def _recognise(folder: Folder) -> str:
    source = folder.source
    if folder.files_named(_IMDB_WIKI):
        raise UserError(f"{source} holds IMDB-WIKI; read that with `ageest clean-imdbwiki`.")
    known = [name for name, dataset in DATASETS.items() if dataset.recognises(folder)]
    if len(known) > 1:
        raise UserError(f"{source} holds {' and '.join(known)}; choose one with --dataset.")
    if known:
        return known[0]
    if not folder.is_whole or table.tables_in(folder):
        return TABLE
    if age_folders.recognises(folder):
        return AGE_FOLDERS
    raise UserError(
        f"{source} holds no known data set, table of labels or folders named by age; "
        "list its photos in a CSV file with the columns path and age, and ingest that."
    )


def _the_table(folder: Folder) -> Path:
    if not folder.is_whole:
        return folder.source
    files = table.tables_in(folder)
    if len(files) != 1:
        raise UserError(
            f"{folder.source} holds {len(files)} tables; name the file with the labels, "
            f"or pass --dataset {AGE_FOLDERS} if the folders' names are the ages."
        )
    return files[0]


def _collect(rows: Iterable[Row]) -> pl.DataFrame:
    """The rows with the manifest's types. They are taken in batches, since dicts are bulky."""
    rows = (row | {"path": utf8_path(os.path.normpath(row["path"]))} for row in rows)
    parts = [pl.DataFrame(schema={name: DTYPES[name] for name in _FIRST_COLUMNS})]
    while batch := list(islice(rows, _ROWS_AT_A_TIME)):
        parts.append(pl.from_dicts(batch, infer_schema_length=None))
    manifest = pl.concat(parts, how="diagonal_relaxed")
    # A column that is empty throughout has no type yet.
    manifest = manifest.cast({pl.Null: pl.String})
    manifest = manifest.cast({name: DTYPES[name] for name in manifest.columns if name in DTYPES})
    known = [name for name in HEADERS if name in manifest.columns]
    return manifest[list(dict.fromkeys([*_FIRST_COLUMNS, *known, *manifest.columns]))]


def _summary(manifest: pl.DataFrame, folder: Folder, layout: str) -> Iterable[str]:
    subjects = manifest.select("dataset", "subject").drop_nulls().n_unique()
    people = f"{subjects:,}" if subjects else "unknown"
    yield f"Read as {layout}. Rows: {len(manifest):,}. Subjects: {people}."
    if unlabelled := len(manifest) - manifest.select(IS_LABELLED.sum()).item():
        yield f"Rows without an age: {unlabelled:,}."
    missing = [path for path in manifest["path"] if not os.path.isfile(path)]  # noqa: PTH113
    if missing:
        yield (
            f"Rows whose photo is missing: {len(missing):,}, such as {missing[0]}; "
            "if the photos are elsewhere, name their folder with --photos."
        )
    if layout != TABLE and folder.is_whole:
        listed = set(manifest["path"])
        if unused := [photo for photo in folder.photos if str(photo) not in listed]:
            yield f"Photos left out: {len(unused):,}, such as {unused[0]}."
