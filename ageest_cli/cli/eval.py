"""`ageest eval`."""

import json
import shutil
from pathlib import Path
from typing import Annotated

import typer

from ageest_cli.cli import options
from ageest_cli.cli import training_options as training
from ageest_cli.cli.console import note, stage_bars
from ageest_cli.errors import UsageError
from ageest_cli.protocols.protocol import Protocol
from ageest_cli.schema import DEFAULT_LEVEL, Split
from ageest_cli.scoring.thresholds import DEFAULT_MAX_PASS_RATE
from ageest_cli.sharding import Shard
from ageest_cli.streams import STANDARD_STREAM, check_one_standard_input, check_output, print_to
from ageest_cli.training.recipe import resolve
from ageest_cli.training.unfinished import state_beside


def command(
    manifests: options.Manifests = None,
    output: options.Output = None,
    model: options.Model = None,
    protocol: Annotated[
        Protocol | None, typer.Option(help="Train a model for each fold; --model is then --init.")
    ] = None,
    folds: Annotated[int | None, typer.Option(min=2, help="Folds for kfold. [default: 5]")] = None,
    split: Annotated[
        Split | None, typer.Option(help="Without a protocol, the rows to score. [default: test]")
    ] = None,
    as_json: options.AsJson = False,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each scored row, as Parquet.")
    ] = None,
    by: options.By = None,
    threshold: options.Threshold = None,
    max_pass_rate: options.MaxPassRate = DEFAULT_MAX_PASS_RATE,
    level: options.Level = DEFAULT_LEVEL,
    over: options.Over = None,
    recipe: training.RecipeName = None,
    backbone: training.Backbone = None,
    head: training.Head = None,
    init: training.Init = None,
    freeze: training.Freeze = None,
    epochs: training.Epochs = None,
    max_steps: training.MaxSteps = None,
    batch_size: training.BatchSize = None,
    learning_rate: training.LearningRate = None,
    teacher: training.Teacher = None,
    settings: training.Settings = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Only every Nth fold, from the Ith (from 0).")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Carry on from the folds kept beside --predictions.")
    ] = False,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    device: training.Device = "auto",
    cache: training.Cache = None,
) -> None:
    """Score a model on labelled faces: as it is, or trained anew for each fold of a protocol.

    Example: ageest eval --protocol lopo fgnet.parquet
    """
    sources = manifests or [STANDARD_STREAM]
    chosen = training.chosen_settings(
        settings,
        backbone=backbone,
        head=head,
        init=init or (str(model) if protocol and model else None),
        freeze=freeze,
        epochs=epochs,
        max_steps=max_steps,
        batch_size=batch_size,
        learning_rate=learning_rate,
        teacher=teacher,
    )
    if not protocol and (chosen or recipe or folds or shard or resume):
        raise UsageError("Options for training and folds need --protocol; add it, or drop them.")
    if protocol and (split or (model and init)):
        raise UsageError("With --protocol, drop --split, and give one of --model and --init.")
    if folds and protocol != Protocol.KFOLD:
        raise UsageError("--folds is for --protocol kfold; drop it.")
    if (shard or resume) and not predictions:
        raise UsageError("--shard and --resume need --predictions FILE; add it.")
    if predictions and predictions.resolve() in map(
        Path.resolve, filter(None, [STANDARD_STREAM, output])
    ):
        raise UsageError("--predictions needs a file of its own; name one.")
    resolved = resolve(recipe, chosen, many_folds=protocol == Protocol.LOPO)
    inputs = [*sources, *resolved.checkpoints, *([model] if model and not protocol else [])]
    check_one_standard_input(inputs)
    check_output(output, inputs, binary=False)
    if predictions:
        check_output(predictions, inputs)
    state = state_beside(predictions, resume) if protocol else None

    from ageest_cli.manifest.read import read_manifests
    from ageest_cli.manifest.write import write_manifest
    from ageest_cli.reports.predictions import check_by
    from ageest_cli.reports.scores import format_scores, score_predictions
    from ageest_cli.runtime.cores import usable_cores

    table = read_manifests(sources)
    chances = [f"p_over_{age}" for age in over or ()]
    check_by(table, [column for column in by or () if column not in chances])
    if protocol:
        from ageest_cli.training.crossval import cross_validate
        from ageest_cli.training.job import rank

        with training.training_job(seed, threads, device, cache) as job:
            scored = cross_validate(
                table,
                protocol,
                resolved,
                job,
                fold_count=folds,
                level=level,
                over=over or (),
                shard=Shard.parse(shard) if shard else None,
                state_folder=state,
            )
            if rank():
                return
    else:
        from ageest_cli.training.evaluate import score_as_is

        with stage_bars() as advance:
            scored = score_as_is(
                table,
                model,
                split=split,
                level=level,
                over=over or (),
                threads=threads or usable_cores(),
                note=note,
                advance=advance,
            )
    if predictions:
        write_manifest(scored, predictions)
    if state:
        shutil.rmtree(state)
    scores = score_predictions(
        scored, by=by or (), threshold=threshold, max_pass_rate=max_pass_rate, seed=seed
    )
    print_to(output, json.dumps(scores) if as_json else format_scores(scores))
