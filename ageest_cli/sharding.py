"""`--shard I/N`: this process's part of a job, and the marks by which `merge` rejoins it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self, TypeVar

from ageest_cli.errors import UsageError

Item = TypeVar("Item")

# Integers, on every row of a shard's output: I, N, and the row's place in the whole job's order.
SHARD_COLUMNS = ("shard_index", "shard_count", "shard_row")


@dataclass(frozen=True)
class Shard:
    """Every `count`-th item of a job, starting with number `index`."""

    index: int
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
        if not match or int(match[1]) >= int(match[2]):
            raise UsageError(
                f"--shard {text} names no shard; write I/N with I counted from 0, "
                "such as 0/4 to 3/4."
            )
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    def take(self, items: Iterable[Item]) -> Iterator[tuple[int, Item]]:
        """This shard's items, each with its place among all of them."""
        return islice(enumerate(items), self.index, None, self.count)

    def marks(self, place: int) -> dict[str, int]:
        """The columns to add to each output row of the item at `place`."""
        return dict(zip(SHARD_COLUMNS, (self.index, self.count, place), strict=True))
