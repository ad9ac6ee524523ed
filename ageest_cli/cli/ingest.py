"""`ageest ingest`."""

from pathlib import Path
from typing import Annotated

import typer

from ageest_cli.cli.console import note
from ageest_cli.cli.options import Output
from ageest_cli.streams import check_output


def command(
    source: Path,
    dataset: Annotated[str | None, typer.Option()] = None,
    output: Output = None,
) -> None:
    """Turn a data set's folder into a manifest.

    Example: ageest ingest FGNET/ -o fgnet.parquet
    """
    from ageest_cli.datasets.ingest import ingest
    from ageest_cli.manifest.write import write_manifest

    check_output(output, [source])
    table = ingest(source, dataset)
    note(f"{table['dataset'][0]}: {len(table):,} rows")
    write_manifest(table, output)
