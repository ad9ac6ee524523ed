"""`ageest make-folds`."""

from typing import Annotated

import typer

from ageest_cli.cli.console import note, stage_bars
from ageest_cli.cli.options import Manifests, Output, Seed
from ageest_cli.errors import UsageError
from ageest_cli.protocols.protocol import DEFAULT_FOLDS, DEFAULT_SHARE, Protocol
from ageest_cli.streams import check_output


def command(
    manifests: Manifests = None,
    protocol: Annotated[
        Protocol,
        typer.Option(
            help="lopo: a fold for each person. kfold: --folds folds. holdout: train, validation "
            "and test. official: check and keep the data set's own."
        ),
    ] = Protocol.KFOLD,
    folds: Annotated[int, typer.Option(min=2, help="For kfold: how many.")] = DEFAULT_FOLDS,
    test: Annotated[
        float, typer.Option(min=0, max=1, help="For holdout: the share of test rows.")
    ] = DEFAULT_SHARE,
    validation: Annotated[
        float, typer.Option(min=0, max=1, help="For holdout: the share of validation rows.")
    ] = DEFAULT_SHARE,
    seed: Seed = 0,
    output: Output = None,
) -> None:
    """Split manifests, balanced by age, with each person and each photo's copies on one side.

    Example: ageest make-folds faces.parquet --protocol holdout -o split.parquet
    """
    from ageest_cli.manifest.read import read_manifests
    from ageest_cli.manifest.write import write_manifest
    from ageest_cli.protocols.fingerprints import note_mixed_kinds, with_fingerprints
    from ageest_cli.protocols.folds import assign

    if protocol != Protocol.KFOLD and folds != DEFAULT_FOLDS:
        raise UsageError("--folds is for --protocol kfold; leave it out.")
    if protocol != Protocol.HOLDOUT and {test, validation} != {DEFAULT_SHARE}:
        raise UsageError("--test and --validation are for --protocol holdout; add that.")
    check_output(output, manifests or [])
    table = read_manifests(manifests or [])
    with stage_bars() as advance:
        table = with_fingerprints(table, advance)
    note_mixed_kinds([table], note)
    table = assign(
        table, protocol, seed=seed, folds=folds, test=test, validation=validation, note=note
    )
    write_manifest(table, output)
