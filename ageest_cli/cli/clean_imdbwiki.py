"""`ageest clean-imdbwiki`."""

from pathlib import Path
from typing import Annotated

import typer

from ageest_cli.cli.console import note
from ageest_cli.cli.options import Output
from ageest_cli.streams import check_output


def command(
    folder: Path,
    keep_missing: Annotated[bool, typer.Option("--keep-missing")] = False,
    min_score: float | None = None,
    output: Output = None,
) -> None:
    """Turn IMDB-WIKI into a manifest, without its unusable rows.

    Example: ageest clean-imdbwiki raw/ -o clean.parquet
    """
    from ageest_cli.datasets.imdb_wiki import clean
    from ageest_cli.manifest.write import write_manifest

    check_output(output)
    table = clean(folder, keep_missing=keep_missing, min_score=min_score)
    for reason, count in table["reason"].value_counts().sort("reason").iter_rows():
        note(f"{reason or 'kept'}: {count:,}")
    write_manifest(table.filter(table["reason"].is_null()).drop("reason"), output)
