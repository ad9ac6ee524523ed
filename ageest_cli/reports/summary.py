"""What `show` says about manifests and models: plain values for JSON, and the same as text."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ageest_cli.manifest.columns import (
    IS_LABELLED,
    LABEL_HIGH,
    LABEL_LOW,
    PERSON,
    collect_columns,
)
from ageest_cli.protocols.duplicates import copy_groups
from ageest_cli.protocols.leaks import read_seen
from ageest_cli.reports.table import Table
from ageest_cli.runtime.age_model import EXPORTED_NAME, read_header
from ageest_cli.schema import MAX_AGE
from ageest_cli.streams import STANDARD_STREAM, input_name, printable, seekable_input

Summary = dict[str, Any]

_COUNTED = ("status", "dataset", "split", "fold")
_COLUMNS = (
    *_COUNTED,
    *("path", "subject", "age", "age_min", "age_max"),
    *("photo_hash", "face", "fingerprint", "predicted_age"),
)
_BAND_YEARS = 5
_BAR_WIDTH = 40
_MOST_LISTED = 10
_DISAGREE = (LABEL_LOW.max() > LABEL_HIGH.min()).fill_null(False)


def is_model(source: Path) -> bool:
    """Whether its start or its name is a model's. `read_header` decides if it is a good one."""
    if source != STANDARD_STREAM and source.is_dir():
        return (source / EXPORTED_NAME).exists()
    with seekable_input(source).open("rb") as file:
        start = file.read(9)
    is_named_so = source.suffix in (".safetensors", ".onnx", ".pt", ".pth", ".pkl", ".ckpt")
    return start[4:] == b"\0\0\0\0{" or start.startswith((b"\x08", b"\x80")) or is_named_so


def summarise(
    tables: Sequence[pl.LazyFrame], names: Sequence[str], models: Sequence[Path]
) -> Summary:
    """All that there is to say about these manifests, which have fingerprints, and models."""
    frames = _with_copies(tables) if tables else []
    return {
        "manifests": list(map(_summarise_manifest, frames, names)),
        "overlaps": _summarise_overlaps(frames, names),
        "models": list(map(_summarise_model, models)),
    }


def _with_copies(tables: Sequence[pl.LazyFrame]) -> list[pl.DataFrame]:
    """What a summary needs of each fingerprinted table, and `copy`, numbered across them all."""
    frames = [collect_columns(table, *_COLUMNS) for table in tables]
    copies = np.split(copy_groups(pl.concat(frames)), np.cumsum([len(rows) for rows in frames]))
    return [rows.with_columns(copy=copy) for rows, copy in zip(frames, copies, strict=False)]


def _summarise_manifest(rows: pl.DataFrame, name: str) -> Summary:
    totals = rows.select(
        rows=pl.len(),
        photos=pl.col("path").drop_nulls().n_unique(),
        subjects=PERSON.drop_nulls().n_unique(),
        without_subject=pl.col("subject").null_count(),
        exact_labels=pl.col("age").count(),
        range_labels=(IS_LABELLED & pl.col("age").is_null()).sum(),
        unlabelled=(~IS_LABELLED).sum(),
    )
    predicted = pl.col("predicted_age").floor()
    return {
        "name": name,
        **totals.row(0, named=True),
        **{column: _counts(rows[column]) for column in _COUNTED},
        "ages": _histogram(rows.select(LABEL_LOW, LABEL_HIGH)),
        "predicted_ages": _histogram(rows.select(low=predicted, high=predicted)),
        "duplicates": _duplicates(rows),
    }


def _summarise_overlaps(frames: Sequence[pl.DataFrame], names: Sequence[str]) -> list[Summary]:
    """For each pair of frames from `_with_copies`, how much of the second the first has too."""

    def shared(first: pl.DataFrame, second: pl.DataFrame, key: pl.Expr) -> pl.Series:
        values = second.select(key).to_series().drop_nulls()
        return values.filter(values.is_in(first.select(key).to_series().implode()))

    return [
        {
            "first": first_name,
            "second": second_name,
            "identical_photos": shared(first, second, pl.col("photo_hash")).n_unique(),
            "rows_with_a_copy": len(shared(first, second, pl.col("copy"))),
            "subjects": shared(first, second, PERSON).n_unique(),
        }
        for (first, first_name), (second, second_name) in combinations(
            zip(frames, names, strict=True), 2
        )
    ]


def _summarise_model(source: Path) -> Summary:
    header = read_header(source)
    files = list(source.glob("*.onnx")) if source.is_dir() else [seekable_input(source)]
    return {
        "file": input_name(source),
        "bytes": sum(file.stat().st_size for file in files),
        "seen_keys": len(read_seen(source)),
        **asdict(header),
    }


def _counts(column: pl.Series) -> dict[str, int]:
    if not column.count():
        return {}
    counts = column.value_counts().sort(column.name, nulls_last=True)
    return {"none" if value is None else str(value): rows for value, rows in counts.iter_rows()}


def _histogram(ranges: pl.DataFrame) -> dict[str, float]:
    """Rows in each band of years. A range is spread evenly over the years that it holds."""
    low, high = ranges.drop_nulls().to_numpy().clip(0, MAX_AGE).astype(int).T
    if not len(low):
        return {}
    share, length = 1 / (high - low + 1), MAX_AGE + 2
    years = np.cumsum(np.bincount(low, share, length) - np.bincount(high + 1, share, length))
    starts = range(low.min() // _BAND_YEARS * _BAND_YEARS, high.max() + 1, _BAND_YEARS)
    return {
        f"{start}-{start + _BAND_YEARS - 1}" if start < MAX_AGE else f"{start}+": abs(
            round(float(years[start : start + _BAND_YEARS].sum()), 1)
        )
        for start in starts
    }


def _duplicates(rows: pl.DataFrame) -> Summary:
    identical = (
        rows.drop_nulls("photo_hash")
        .group_by("photo_hash", "face")
        .agg(size=pl.len(), conflicting=_DISAGREE)
        .filter(pl.col("size") > 1)
    )
    repeated = rows.filter(pl.col("copy").is_duplicated())
    groups = repeated.group_by("copy", maintain_order=True).agg(
        paths="path",
        labels=pl.concat_list(LABEL_LOW, LABEL_HIGH),
        gap=LABEL_LOW.max() - LABEL_HIGH.min(),
        conflicting=_DISAGREE,
        on_two_sides=pl.any_horizontal(pl.col("fold", "split").drop_nulls().n_unique() > 1),
    )
    widest_first = groups.sort("gap", descending=True, nulls_last=True, maintain_order=True)
    return {
        "identical_groups": len(identical),
        "identical_conflicting": identical["conflicting"].sum(),
        "groups": len(groups),
        "rows": len(repeated),
        "conflicting": groups["conflicting"].sum(),
        "on_two_sides": groups["on_two_sides"].sum(),
        "members": widest_first.drop("copy", "gap").to_dicts(),
    }


def as_text(summary: Summary) -> str:
    """What `summarise` gave, for a terminal."""
    blocks = [
        *(block for manifest in summary["manifests"] for block in _manifest_text(manifest)),
        *map(_overlap_text, summary["overlaps"]),
        *(block for model in summary["models"] for block in _model_text(model)),
    ]
    return "\n\n".join(blocks) + "\n"


def _manifest_text(manifest: Summary) -> list[str]:
    totals = ("rows", "photos", "subjects", "without_subject")
    labels = ("exact_labels", "range_labels", "unlabelled")
    blocks = [_figures(manifest["name"], _picked(manifest, *totals, *labels))]
    for column in _COUNTED:
        if len(counts := manifest[column]) > 2 * _MOST_LISTED:
            sizes = f"{min(counts.values()):,} to {max(counts.values()):,} rows each"
            blocks.append(f"By {column}\n  {len(counts):,} values, {sizes}")
        elif counts:
            blocks.append(_figures(f"By {column}", counts))
    for title, key in (("Ages", "ages"), ("Predicted ages", "predicted_ages")):
        if bands := manifest[key]:
            scale = _BAR_WIDTH / max(bands.values())
            bars = [
                f"  {band:>5} {count:>9,.0f} {'#' * math.ceil(scale * count)}".rstrip()
                for band, count in bands.items()
            ]
            blocks.append("\n".join([title, *bars]))
    return blocks + _duplicates_text(manifest["duplicates"])


def _duplicates_text(found: Summary) -> list[str]:
    if not found["groups"]:
        return ["Duplicates\n  none"]
    figures = {
        "groups of identical files": found["identical_groups"],
        "  with conflicting labels": found["identical_conflicting"],
        "groups, re-saved and resized copies too": found["groups"],
        "  their rows": found["rows"],
        "  with any conflict": found["conflicting"],
        "  in more than one fold or split": found["on_two_sides"],
    }
    lines = ["Duplicates with the widest conflicts (--json lists all)"]
    for group in found["members"][: min(_MOST_LISTED // 2, found["conflicting"])]:
        members = list(zip(group["labels"], group["paths"], strict=True))[:_MOST_LISTED]
        lines += [f"  {label_text(*label):>7}  {printable(path or '')}" for label, path in members]
        lines.append("")
    return [_figures("Duplicates", figures), *["\n".join(lines).rstrip()] * (len(lines) > 1)]


def label_text(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return "?"
    return f"{low:g}" if low == high else f"{low:g}-{high:g}"


def _overlap_text(overlap: Summary) -> str:
    figures = _picked(overlap, "identical_photos", "rows_with_a_copy", "subjects")
    return _figures(f"Of {overlap['second']}, also in {overlap['first']}", figures)


def _model_text(model: Summary) -> list[str]:
    net = model["architecture"]
    facts = {
        "name": model["name"],
        "size": f"{model['bytes'] / 1e6:.1f} MB",
        "backbone": net["backbone"],
        "head": net["head"],
        "input": f"{net['input_size']} px",
        "calibrated": "yes" if model["calibration"] else "no",
        "epochs": len(model["history"]),
        "seed": model["seed"],
        "photos and subjects seen": f"{model['seen_keys']:,}" if model["seen_keys"] else "not kept",
    }
    data = [f"  {printable(_source_text(source))}" for source in model["trained_on"]]
    blocks = [
        _facts(model["file"], facts),
        "\n".join(["Trained on", *(data or ["  nothing recorded"])]),
    ]
    recipe = {key: value for key, value in model["recipe"].items() if value not in (None, {})}
    return [*blocks, _facts("Recipe", recipe)] if recipe else blocks


def _source_text(source: Summary) -> str:
    faces = f", {source['faces']} faces" if source.get("faces") else ""
    return f"{source.get('name')} ({source.get('role')}{faces}): {source.get('terms')}"


def _facts(title: str, facts: dict[str, Any]) -> str:
    width = max(map(len, facts))
    lines = [title, *(f"  {key:<{width}}  {value}" for key, value in facts.items())]
    return "\n".join(map(printable, lines))


def _figures(title: str, figures: dict[str, int]) -> str:
    return Table(title, ("", ""), [(key, f"{value:,}") for key, value in figures.items()]).text()


def _picked(summary: Summary, *keys: str) -> dict[str, int]:
    return {key.replace("_", " "): summary[key] for key in keys}
