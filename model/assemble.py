"""Join the bundled model's data sets into one manifest, with the parts that are held out for good.

Usage: python model/assemble.py OUTPUT MANIFEST...

Each manifest's file name becomes its rows' `source`. The test rows are All-Age-Faces' and
FairFace's own lists, the wiki folders 00 to 09, the UTKFace photos in `utkface-test.txt` (the start
of each one's `photo_hash`), and every copy of any of those.
"""

import sys
from pathlib import Path

import polars as pl

from ageest_cli.manifest.columns import with_known_columns
from ageest_cli.manifest.read import read_manifests
from ageest_cli.manifest.write import write_manifest
from ageest_cli.protocols.duplicates import with_groups
from ageest_cli.protocols.folds import assign

UTKFACE_TEST = (Path(__file__).parent / "utkface-test.txt").read_text().split()
IS_HELD_OUT = pl.col("photo_hash").str.head(12).is_in(UTKFACE_TEST) | (
    (pl.col("dataset") == "wiki") & pl.col("path").str.contains(r"/0\d/[^/]*$")
)
# These two are large and their labels rough, so most of their validation share goes to training.
IS_SPARE = (
    pl.col("source").is_in(["fairface", "wiki-thumbnails"])
    & (pl.col("split") == "validation")
    & (pl.col("source").is_in(["fairface", "wiki-thumbnails"]).all().over("group"))
    & (pl.col("group") % 4 > 0)
)


def main(output: Path, *manifests: Path) -> None:
    parts = [read_manifests([path]).with_columns(source=pl.lit(path.stem)) for path in manifests]
    table = with_known_columns(pl.concat(parts, how="diagonal_relaxed"), "split")
    table = table.with_columns(split=pl.when(IS_HELD_OUT).then(pl.lit("test")).otherwise("split"))
    table = with_groups(assign(table, "holdout", seed=0, test=0, note=print))
    table = table.with_columns(split=pl.when(IS_SPARE).then(pl.lit("train")).otherwise("split"))
    write_manifest(table.drop("group"), output)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
