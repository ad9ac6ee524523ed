"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

Manifests = Annotated[
    list[Path] | None,
    typer.Argument(help="Manifests; none, or -, is standard input.", show_default=False),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Write this file instead of standard output."),
]
Model = Annotated[
    Path | None,
    typer.Option(
        help="A checkpoint or exported model, or - for standard input. [default: bundled]"
    ),
]
Threads = Annotated[
    int | None, typer.Option(min=1, help="Cores to use. [default: all that the process may use]")
]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seed of all that is random.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Level = Annotated[
    float, typer.Option(min=0.01, max=0.999, help="The share of ages that the interval holds.")
]
Over = Annotated[
    list[int] | None,
    typer.Option(
        min=1, max=100, metavar="AGE", help="Add the probability of at least this age; repeatable."
    ),
]
