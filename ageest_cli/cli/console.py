"""Standard error: notes, and progress bars on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from ageest_cli.streams import printable

Item = TypeVar("Item")


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Pass `items` through, with a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total=total, description=description)
