"""Distillation: what a larger model makes of each face, worked out once."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ageest_cli.models.checkpoint import Checkpoint
from ageest_cli.models.heads.head import YEARS
from ageest_cli.training.inputs import Faces
from ageest_cli.training.job import Job
from ageest_cli.training.rows import Rows, digest
from ageest_cli.training.store import stored

FEATURE_WIDTH = 256


def teacher_outputs(teacher: Checkpoint, rows: Rows, job: Job) -> Tensor:
    """For each row, the teacher's probability of each year, then its features in fewer numbers."""

    def compute() -> Iterator[NDArray[np.float32]]:
        net = teacher.net().to(job.device)
        faces = Faces(rows, net.architecture, "none", job)
        probabilities, features = [], []
        for chosen in torch.arange(faces.count).split(faces.chunk):
            with torch.no_grad():
                with job.autocast():
                    features.append(net.features(faces.plain(chosen)).float())
                probabilities.append(net.top.estimate(net.top(features[-1]))[1])
            job.advance("Teacher", int(chosen[-1]) + 1, faces.count, "")
        yield torch.cat([torch.cat(probabilities), _reduce(torch.cat(features))], 1).cpu().numpy()

    name = f"teacher-{digest(rows.pictures_key, teacher.header.name)}"
    return stored(name, (len(rows.frame), YEARS + FEATURE_WIDTH), np.float32, compute, job)


def _reduce(features: Tensor) -> Tensor:
    """The main components, half whitened so that the first few don't drown the rest."""
    features -= features.mean(0)
    variances, axes = torch.linalg.eigh((features.T @ features).double() / len(features))
    scales = variances[-FEATURE_WIDTH:].clamp(min=1e-8) ** -0.25
    reduced = features @ (axes[:, -FEATURE_WIDTH:] * scales).float()
    reduced = torch.nn.functional.pad(reduced, (0, FEATURE_WIDTH - reduced.shape[1]))
    return torch.nn.functional.normalize(reduced)
