"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ageest_cli.schema import DetectorName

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
Photos = Annotated[
    list[Path] | None,
    typer.Argument(
        help="Photos, folders or manifests; none, or -, is standard input.", show_default=False
    ),
]
WhichFaces = Annotated[
    Literal["all", "largest"] | None,
    typer.Option(
        help="Every face, or the largest and most central. [default: largest if labelled, else all]"
    ),
]
SmallestFace = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="Pixels (40) or a share of the shorter side (25%). [default: 40, or 2.5% if more]",
    ),
]
WhichDetector = Annotated[
    DetectorName,
    typer.Option(help="mtcnn is slower; its weights are under the MIT licence, unlike fast's."),
]
NoDetect = Annotated[bool, typer.Option("--no-detect", help="Take the whole picture as the face.")]
Strict = Annotated[bool, typer.Option("--strict", help="Exit 1 if any photo can't be read.")]
By = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN",
        help="Scores for each value of a column, age_band or predicted_band; repeatable.",
    ),
]
Threshold = Annotated[
    int | None,
    typer.Option(
        min=1, max=100, metavar="AGE", help="Minors passed and adults stopped at this legal age."
    ),
]
MaxPassRate = Annotated[
    float,
    typer.Option(
        min=0, max=1, help="Find the lowest challenge age that passes at most this share of minors."
    ),
]
FilesFrom = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Also the paths in this file, one a line; - is standard input."
    ),
]
ResumePhotos = Annotated[
    bool,
    typer.Option("--resume", help="Keep what -o FILE, or its interrupted run, has finished."),
]
ShardOfPhotos = Annotated[
    str | None,
    typer.Option(metavar="I/N", help="Only every Nth photo from number I, for `merge` to rejoin."),
]
Provider = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="onnxruntime's back end, such as cuda. [default: cpu]"),
]
