"""`ageest predict`."""

import sys
from typing import Annotated, Literal

import typer

from ageest_cli.cli import options
from ageest_cli.errors import UsageError
from ageest_cli.schema import DEFAULT_LEVEL
from ageest_cli.streams import STANDARD_STREAM, check_output


def command(
    sources: options.Photos = None,
    output: options.Output = None,
    output_format: Annotated[
        Literal["table", "jsonl", "csv", "parquet"] | None,
        typer.Option(
            "--format", help="[default: by -o's suffix; else table on a terminal, jsonl elsewhere]"
        ),
    ] = None,
    model: options.Model = None,
    faces: options.WhichFaces = None,
    min_face: options.SmallestFace = None,
    no_detect: options.NoDetect = False,
    level: options.Level = DEFAULT_LEVEL,
    over: options.Over = None,
    files_from: options.FilesFrom = None,
    strict: options.Strict = False,
    resume: options.ResumePhotos = False,
    shard: options.ShardOfPhotos = None,
    threads: options.Threads = None,
) -> None:
    """Estimate the age of each face, with an interval.

    Example: ageest predict photo.jpg holiday/ --over 18 -o ages.csv
    """
    from ageest_cli.cli.photo_run import PhotoRun
    from ageest_cli.cli.prediction_output import write_predictions
    from ageest_cli.inference.estimator import Estimator
    from ageest_cli.inference.formats import format_of
    from ageest_cli.inference.predict import predict_work
    from ageest_cli.runtime.cores import usable_cores

    if output_format is None and output not in (None, STANDARD_STREAM):
        output_format = format_of(output)
    output_format = output_format or ("table" if sys.stdout.isatty() else "jsonl")
    run = PhotoRun(
        sources, files_from, output, output_format, strict=strict, resume=resume, shard=shard
    )
    if model == STANDARD_STREAM and model in (*run.sources, files_from):
        raise UsageError("--model - takes standard input; name the photos as files.")
    check_output(output, [model] if model else [], binary=False)
    estimator = Estimator.load(
        model,
        faces=faces,
        min_face=min_face,
        detect=not no_detect,
        level=level,
        over=over or (),
        threads=1,  # the cores go to a photo each
    )
    work = predict_work(estimator, threads or usable_cores())
    write_predictions(run, estimator, work)
