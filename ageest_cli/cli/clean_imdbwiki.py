"""`ageest clean-imdbwiki`."""

from pathlib import Path
from typing import Annotated

import typer

from ageest_cli.cli.console import note
from ageest_cli.cli.options import Output
from ageest_cli.errors import UsageError, UserError
from ageest_cli.streams import STANDARD_STREAM, check_output


def command(
    folder: Annotated[
        Path, typer.Argument(help="The folder with imdb_crop, wiki_crop or both, or one of those.")
    ],
    keep_missing: Annotated[
        bool, typer.Option("--keep-missing", help="Keep the rows whose photo is missing.")
    ] = False,
    min_score: Annotated[
        float | None, typer.Option(help="Also drop the rows whose face_score is below this.")
    ] = None,
    dropped: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the dropped rows as a manifest, with a reason."),
    ] = None,
    output: Output = None,
) -> None:
    """Turn IMDB-WIKI into a manifest of its photos with one face and an age from 0 to 100.

    Example: ageest clean-imdbwiki raw/ -o clean.parquet
    """
    from ageest_cli.datasets.imdb_wiki import PHOTO_MISSING, clean, label_files
    from ageest_cli.manifest.write import write_manifest

    inputs = label_files(folder)
    check_output(output, inputs)
    if dropped:
        check_output(dropped, inputs)
        if dropped.resolve() == (output or STANDARD_STREAM).resolve():
            raise UsageError(f"{dropped} is also the output; give --dropped a file of its own.")
    cleaned = clean(folder, keep_missing=keep_missing, min_score=min_score)
    for rule, count in cleaned.counts.items():
        note(f"{count:>9,} dropped: {rule}")
    note(f"{len(cleaned.kept):>9,} kept of {len(cleaned.kept) + len(cleaned.dropped):,}")
    if dropped:
        write_manifest(cleaned.dropped, dropped)
    if cleaned.kept.is_empty():
        advice = "see the counts above"
        if cleaned.counts.get(PHOTO_MISSING):
            advice = "unpack the photos beside the .mat file, or pass --keep-missing"
        raise UserError(f"No row of {folder} was kept; {advice}.")
    write_manifest(cleaned.kept, output)
