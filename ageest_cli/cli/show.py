"""`ageest show`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ageest_cli.cli.console import note, stage_bars
from ageest_cli.cli.options import AsJson, Output
from ageest_cli.errors import UsageError
from ageest_cli.streams import STANDARD_STREAM, check_output, input_name, open_output, print_to

_PICTURE_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


def command(
    sources: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Manifests and models; none, or -, is standard input.", show_default=False
        ),
    ] = None,
    bundled: Annotated[bool, typer.Option("--bundled", help="Show the bundled model.")] = False,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save a contact sheet, as .jpg or .png.")
    ] = None,
    faces: Annotated[int, typer.Option(min=1, max=2000, help="Faces on the sheet.")] = 80,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Summarise manifests (counts, ages, duplicates, overlap) or models.

    Example: ageest show train.parquet test.parquet --sheet faces.jpg
    """
    from ageest_cli.manifest.read import concatenate, read_each
    from ageest_cli.protocols.fingerprints import note_mixed_kinds, with_fingerprints
    from ageest_cli.reports.contact_sheet import contact_sheet
    from ageest_cli.reports.summary import summarise
    from ageest_cli.reports.summary_text import as_text
    from ageest_cli.runtime.age_model import BUNDLED_MODEL, is_model

    sources = [*(sources or []), *[BUNDLED_MODEL] * bundled] or [STANDARD_STREAM]
    check_output(output, sources, binary=False)
    models = [source for source in sources if is_model(source)]
    manifests = [source for source in sources if source not in models]
    if sheet:
        if sheet.suffix.lower() not in _PICTURE_FORMATS or not manifests:
            raise UsageError("--sheet draws a manifest's crops; name one, and a .jpg or .png file.")
        check_output(sheet, sources)
    tables = [
        concatenate([table], [source])
        for table, source in zip(read_each(manifests), manifests, strict=True)
    ]
    if sheet:
        picture = contact_sheet(concatenate(tables, manifests), faces)
        with open_output(sheet) as file:
            picture.save(file, _PICTURE_FORMATS[sheet.suffix.lower()], quality=90)
    with stage_bars() as advance:
        tables = [with_fingerprints(table, advance) for table in tables]
    note_mixed_kinds(tables, note)
    summary = summarise(tables, list(map(input_name, manifests)), models)
    print_to(output, json.dumps(summary) if as_json else as_text(summary))
