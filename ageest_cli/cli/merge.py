"""`ageest merge`."""

from typing import Annotated

import typer

from ageest_cli.cli.options import Manifests, Output
from ageest_cli.streams import check_output


def command(
    manifests: Manifests = None,
    min_age: Annotated[
        float | None, typer.Option(min=0, help="Keep rows labelled at least this old.")
    ] = None,
    max_age: Annotated[
        float | None, typer.Option(min=0, help="Keep rows labelled at most this old.")
    ] = None,
    output: Output = None,
) -> None:
    """Join manifests, or the shards of one job, into one table.

    Example: ageest merge utkface.parquet agedb.parquet --max-age 13 -o children.parquet
    """
    from ageest_cli.manifest.merge import merge
    from ageest_cli.manifest.write import write_manifest

    check_output(output, manifests or [])
    write_manifest(merge(manifests or [], min_age, max_age), output)
