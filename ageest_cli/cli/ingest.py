"""`ageest ingest`."""

from pathlib import Path
from typing import Annotated

import typer

from ageest_cli.cli.console import note
from ageest_cli.cli.options import Output
from ageest_cli.errors import UsageError
from ageest_cli.streams import STANDARD_STREAM, check_output


def command(
    source: Annotated[
        Path,
        typer.Argument(
            help="A data set's folder, folders named by age, or a table (CSV, TSV, xlsx) with the "
            "columns path and age; none, or -, is standard input.",
            show_default=False,
        ),
    ] = STANDARD_STREAM,
    dataset: Annotated[
        str | None,
        typer.Option(
            metavar="LAYOUT",
            help="A data set such as fgnet or adience, or else table or age-folders. "
            "[default: recognised]",
        ),
    ] = None,
    photos: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Look for the photos in this folder only, at any depth."),
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=HEADER", help="A table's header, as in age=Alter; repeatable."),
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(help="The workbook's sheet, if several hold labels.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(help="The value of the dataset column. [default: the set's or the folder's]"),
    ] = None,
    output: Output = None,
) -> None:
    """Turn a data set or a table of labels into a manifest.

    Example: ageest ingest FGNET/ -o fgnet.parquet
    """
    from ageest_cli.datasets.ingest import ingest
    from ageest_cli.manifest.write import write_manifest

    inputs = [source]
    if output and output.suffix != ".parquet" and source.resolve() in output.resolve().parents:
        inputs.append(output)  # any other file in the folder may be labels or a photo
    check_output(output, inputs)
    columns = dict(map(_name_and_header, column or []))
    manifest = ingest(
        source, dataset, name=name, photos=photos, columns=columns, sheet=sheet, note=note
    )
    write_manifest(manifest, output)


def _name_and_header(option: str) -> tuple[str, str]:
    from ageest_cli.datasets.label_file import HEADERS

    name, _, header = (part.strip() for part in option.partition("="))
    if name.lower() not in HEADERS or not header:
        raise UsageError(
            f"--column takes NAME=HEADER, where NAME is one of {', '.join(HEADERS)}, "
            f"but not '{option}'."
        )
    return name.lower(), header
