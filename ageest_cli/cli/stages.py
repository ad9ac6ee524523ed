"""A progress bar that follows a job through its stages."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def stage_bars() -> Iterator[Callable[[str, int, int, str], None]]:
    """A function of the stage, the work done, its total and figures. It draws on a terminal."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import Progress, TaskID, TextColumn

    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[figures]}"))
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bars:
        tasks: dict[str, TaskID] = {}

        def advance(stage: str, done: int, total: int, figures: str) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, figures="")
            bars.update(tasks[stage], completed=done, total=total, figures=figures)
            if done >= total:
                bars.remove_task(tasks.pop(stage))

        yield advance
