"""Training a model on some rows of a table: once for `train`, and for each fold in `eval`."""

import copy
import hashlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from ageest_cli.datasets.registry import TERMS
from ageest_cli.errors import UserError
from ageest_cli.manifest.columns import IS_VALIDATION, collect_columns, with_known_columns
from ageest_cli.models.checkpoint import Checkpoint
from ageest_cli.models.net import AgeNet
from ageest_cli.protocols.balance import Mask
from ageest_cli.protocols.folds import validation_mask
from ageest_cli.protocols.leaks import seen_keys, seen_mask
from ageest_cli.schema import Header
from ageest_cli.scoring.calibration import fit_calibration
from ageest_cli.training.imbalance import POPULATION, apply_age_odds, balance
from ageest_cli.training.inputs import Faces, Features, Inputs
from ageest_cli.training.job import Job, processes
from ageest_cli.training.labels import Labels
from ageest_cli.training.learner import Examples, Learner
from ageest_cli.training.loop import fit
from ageest_cli.training.recipe import NAMED_STARTS, Recipe
from ageest_cli.training.rows import IS_TRAINABLE, Rows, digest, rows_to_learn_from
from ageest_cli.training.start import make_start, named_checkpoint
from ageest_cli.training.state import StateFile
from ageest_cli.training.teacher import (
    IS_OF_ANY_AGE,
    of_any_age,
    teacher_outputs,
    with_fewer_features,
)


class Trainer:
    """Holds what every model of one recipe shares: its start, its teacher and what they saw."""

    def __init__(self, recipe: Recipe, job: Job) -> None:
        self.recipe, self.job = recipe, job
        self.start = make_start(recipe, job)
        self.start_key = weights_key(self.start.net.state_dict())
        asked = recipe.half_precision
        self.half_precision = self.start.half_precision if asked is None else asked
        self.teacher = named_checkpoint(recipe.teacher) if recipe.teacher else None
        self.seen, self.trained_on = self.start.seen, list(self.start.trained_on)
        if self.teacher:  # what a teacher has seen reaches its student
            self.seen = np.union1d(self.seen, self.teacher.seen)
            taught = self.teacher.header.trained_on
            self.trained_on += [data | {"role": f"teacher's {data['role']}"} for data in taught]

    def run_keys(self, frame: pl.DataFrame) -> dict[str, str]:
        """All that decides the result, for telling whether saved work belongs to this run."""
        names = ("photo_hash", "crop_transform", "age", "age_min", "age_max", "dataset", "subject")
        return {
            "data": digest(collect_columns(frame, *names, "split", "fold", "status")),
            "options": digest(self._settings(), self.job.seed, processes()),
            "starting weights": digest(self.start_key, self.teacher and self.teacher.header.name),
        }

    def examples(self, rows: Rows) -> Examples:
        recipe, job, net = self.recipe, self.job, self.start.net
        labels = Labels.of(rows.frame, recipe.source_column, job.device)
        for name in sorted(set(recipe.source_weights) - set(labels.sources)):
            job.note(f"source_weights names {name}, which the manifest doesn't hold.")
        teacher = teacher_outputs(self.teacher, rows, job) if self.teacher else None
        faces = Faces(rows, net.architecture, recipe.augmentation, job)
        inputs: Inputs = faces
        net.to(job.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if recipe.freeze == "trunk":
            trunk = weights_key(net.trunk.state_dict()), net.architecture.normalisation
            views = 1 if recipe.augmentation == "none" else recipe.views
            inputs = Features(faces, net, views, digest(trunk, recipe.augmentation), job)
        return Examples(inputs, labels, teacher)

    def fit(
        self,
        examples: Examples,
        frame: pl.DataFrame,
        allowed: Mask,
        job: Job,
        state: StateFile | None = None,
    ) -> tuple[Learner, Header]:
        """Train and calibrate on the allowed rows of a frame from `with_groups`, and no others."""
        recipe, labels = self.recipe, examples.labels
        training, validation = self._split(frame, allowed, job)
        job.note(f"Training on {len(training):,} faces, validating on {len(validation):,}.")
        job.reseed()
        if examples.teacher is not None:
            examples = replace(examples, teacher=with_fewer_features(examples.teacher, training))
        net = self.start.net
        model = copy.deepcopy(net.top if recipe.freeze == "trunk" else net)
        top = model.top if isinstance(model, AgeNet) else model
        if self.start.new_head:
            model.start_at(labels.middle[training].mean().item())
        learner = Learner(model, examples, balance(labels, training, top.head, recipe), recipe, job)
        history = fit(learner, training, validation, state)
        apply_age_odds(top.head, recipe)
        if self.half_precision:
            model.load_state_dict(_halved(model.state_dict()))

        ages, probabilities = predictions(learner, validation)
        low, high = labels.low[validation].cpu(), labels.high[validation].cpu()
        population = POPULATION if recipe.imbalance == "prior" else None
        calibration = fit_calibration(ages, probabilities, low, high, population)
        if calibration is None:
            kept = "the starting model's is kept" if self.start.calibration else "there is none"
            job.note(f"Too few validation faces for a calibration of its own, so {kept}.")
        architecture = net.architecture
        key = digest(self.start_key, weights_key(model.state_dict()))[:8]
        return learner, Header(
            name=f"{architecture.backbone}-{architecture.head}-{key}",
            architecture=architecture,
            calibration=calibration or self.start.calibration,
            recipe=self._settings(),
            seed=job.seed,
            history=history,
        )

    def _split(self, frame: pl.DataFrame, allowed: Mask, job: Job) -> tuple[Tensor, Tensor]:
        """The manifest's own validation rows if it has any; else a share of its subjects."""
        numbers = np.flatnonzero(allowed & frame.select(IS_TRAINABLE).to_series().to_numpy())
        if not len(numbers):
            raise UserError(
                "No face was found to train on; check the photos with `ageest show`, "
                "or pass ready-made crops through `ageest detect-align --no-detect`."
            )
        rows = with_known_columns(frame, "split", "age", "age_min", "age_max")[numbers]
        group = rows["group"].to_numpy()
        # What the starting model was trained on would flatter it, and narrow the intervals.
        new = ~np.isin(group, group[seen_mask(rows, self.start.seen)])
        usable = new & ~rows.select(IS_OF_ANY_AGE.any().over("group")).to_series().to_numpy()
        held = usable & rows.select(IS_VALIDATION.any().over("group")).to_series().to_numpy()
        if usable.any() and (held.all() or not held.any()):
            share = self.recipe.validation
            held[usable] = validation_mask(rows.filter(usable), share, self.job.seed)
        if not new.all():
            job.note(
                f"The starting model has seen {(~new).sum():,} rows, so none of those validates."
            )
        return torch.from_numpy(numbers[~held]), torch.from_numpy(numbers[held])

    def _settings(self) -> dict[str, Any]:
        """The recipe as a header records it: models by their names, not by local paths."""
        settings = asdict(self.recipe) | {"teacher": self.teacher and self.teacher.header.name}
        settings["half_precision"] = self.half_precision
        if self.recipe.init not in NAMED_STARTS:
            settings["init"] = self.start.description
        return settings


def train(table: pl.LazyFrame, recipe: Recipe, job: Job, state_path: Path | None) -> Checkpoint:
    """A model of the table's rows, but for its test rows. Work saved at `state_path` is reused."""
    trainer = Trainer(recipe, job)
    table = of_any_age(table) if trainer.teacher else table
    rows = rows_to_learn_from(table, job.threads, job.note)
    frame = rows.grouped
    state = StateFile(state_path, trainer.run_keys(frame)) if state_path else None
    if state:
        state.check()
    job.note(f"Starting from {trainer.start.description}.")
    learner, header = trainer.fit(
        trainer.examples(rows), frame, np.ones(len(frame), bool), job, state
    )

    net = learner.model if isinstance(learner.model, AgeNet) else trainer.start.net
    net.top = learner.top
    weights = {name: value.cpu() for name, value in net.state_dict().items()}
    used = frame.filter(IS_TRAINABLE)
    return Checkpoint(
        replace(header, trained_on=trainer.trained_on + data_sets(used, "training")),
        _halved(weights) if trainer.half_precision else weights,
        np.union1d(trainer.seen, seen_keys(used)),
    )


@torch.no_grad()
def predictions(learner: Learner, rows: Tensor) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    ages, probabilities = learner.top.estimate(learner.outputs(rows))
    return ages.cpu().numpy(), probabilities.cpu().numpy()


def data_sets(frame: pl.DataFrame, role: str) -> list[dict[str, Any]]:
    """The frame's data sets, as a header lists them."""
    names = collect_columns(frame, "dataset")["dataset"].fill_null("unnamed")
    return [
        {"name": name, "role": role, "faces": count, "terms": TERMS.get(name, "not stated")}
        for name, count in sorted(names.value_counts().rows())
    ]


def weights_key(weights: dict[str, Tensor]) -> str:
    key = hashlib.sha256()
    for value in weights.values():
        key.update(value.cpu().contiguous().numpy().data)
    return key.hexdigest()


def _halved(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The learned matrices in float16. Norms' statistics would lose too much."""
    return {
        name: value.half() if name.endswith("weight") and value.ndim > 1 else value
        for name, value in weights.items()
    }
