"""Groups of rows that must stay on one side of a split: one person, or copies of one photo."""

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from ageest_cli.manifest.columns import PERSON, Table, collect_columns
from ageest_cli.protocols.fingerprints import as_thumbnails, with_fingerprints
from ageest_cli.protocols.likeness import similar_pairs
from ageest_cli.scoring.samples import Indices

# Unrelated faces now and then reach the lower likeness, so links below the higher one may join
# only a few groups. Otherwise look-alikes would chain a large data set into one group.
_PROBABLE_COPY, _CERTAIN_COPY = 0.93, 0.98
_MAX_JOINED_ON_PROBABILITY = 8
_MIN_CONTRAST = 8  # grey levels; a blank picture is like nothing
GROUPED_BY = ("dataset", "subject", "fold", "photo_hash", "path", "face", "fingerprint")


class _DisjointSets:
    def __init__(self, count: int) -> None:
        self._parent = np.arange(count)

    def root(self, item: int) -> int:
        while (parent := self._parent[item]) != item:
            self._parent[item] = item = self._parent[parent]
        return int(item)

    def join(self, first: int, second: int) -> int:
        """Make one set of the two, and return its root, which is its lowest item."""
        low, high = sorted((self.root(first), self.root(second)))
        self._parent[high] = low
        return low

    def join_equal(self, values: pl.Series) -> None:
        rows = values.to_frame("value").with_row_index("row").drop_nulls()
        pairs = rows.select("row", first=pl.col("row").first().over("value"))
        for row, first in pairs.filter(pl.col("row") != pl.col("first")).iter_rows():
            self.join(row, first)

    def roots(self) -> Indices:
        while not np.array_equal(self._parent, grandparent := self._parent[self._parent]):
            self._parent = grandparent
        return self._parent.copy()


def with_groups(table: Table) -> Table:
    """Add `fingerprint`, and `group`: a number shared by rows of one subject or one photo."""
    table = with_fingerprints(table)
    rows = collect_columns(table, *GROUPED_BY)
    same = rows.select(PERSON, "photo_hash", "path")
    return table.with_columns(pl.Series("group", _connect(same, rows)))


def copy_groups(table: pl.DataFrame | pl.LazyFrame) -> Indices:
    """For each row, a number shared by copies of one face: identical, re-saved or resized."""
    rows = collect_columns(with_fingerprints(table.lazy()), *GROUPED_BY)
    same = rows.select(pl.concat_str("photo_hash", pl.col("face").fill_null(0), separator="/"))
    return _connect(same, rows)


def _connect(same: pl.DataFrame, table: pl.DataFrame) -> Indices:
    """Number from 0 the sets of rows linked by a value in a column of `same`, or by likeness."""
    sets = _DisjointSets(len(table))
    for column in same.iter_columns():
        sets.join_equal(column)

    # Sorted, so that what is found doesn't depend on the order of the rows.
    pictured = table.select("fingerprint").with_row_index("row").drop_nulls().sort("fingerprint")
    thumbnails = as_thumbnails(pictured["fingerprint"])
    usable = np.ptp(thumbnails, axis=(1, 2)) >= _MIN_CONTRAST
    pictured = pictured.filter(usable)
    distinct = pictured["fingerprint"].is_first_distinct().to_numpy()
    rows = pictured["row"].to_numpy()
    for repeat in np.flatnonzero(~distinct):
        sets.join(rows[repeat - 1], rows[repeat])
    rows, thumbnails = rows[distinct], thumbnails[np.flatnonzero(usable)[distinct]]

    joined = np.ones(len(table), int)
    placings = table.select(PERSON, "fold")
    pairs = similar_pairs(thumbnails, _PROBABLE_COPY, lambda: sets.roots()[rows])
    with threadpool_limits(1, "blas"):  # the products are small, and more threads only spin
        for one, other, score in pairs:
            first, second = sets.root(rows[one]), sets.root(rows[other])
            total = joined[first] + joined[second]
            plausible = total <= _MAX_JOINED_ON_PROBABILITY and not _told_apart(
                placings.row(rows[one]), placings.row(rows[other])
            )
            if first != second and (score >= _CERTAIN_COPY or plausible):
                joined[sets.join(first, second)] = total
    return np.unique(sets.roots(), return_inverse=True)[1]


def _told_apart(first: tuple[object, ...], second: tuple[object, ...]) -> bool:
    """Whether the manifest gives two rows different subjects and different folds.

    Overruling a data set's official folds takes more than a probable copy.
    """
    return all(None not in pair and pair[0] != pair[1] for pair in zip(first, second, strict=True))
