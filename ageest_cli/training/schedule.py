"""The optimiser, and how its learning rate and the pictures' size change over a run."""

import math

import torch
from torch import Tensor, nn

from ageest_cli.training.recipe import Recipe
from ageest_cli.training.state import Progress

_WARM_UP = 0.05
_MOMENTUM = 0.9
_SMALL = 0.625  # of the input size, during `small_start`


def make_optimiser(learner: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    groups: dict[tuple[bool, bool], list[Tensor]] = {}
    for name, parameter in learner.named_parameters():
        # Biases, norms, and the hybrid loss's α and β are not decayed.
        groups.setdefault((".trunk." in name, parameter.ndim > 1), []).append(parameter)
    settings = [
        {
            "params": parameters,
            "full_rate": recipe.learning_rate * (recipe.trunk_rate if in_trunk else 1),
            "weight_decay": recipe.weight_decay if decayed else 0.0,
        }
        for (in_trunk, decayed), parameters in groups.items()
    ]
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(settings, momentum=_MOMENTUM, fused=True)
    return torch.optim.AdamW(settings, fused=True)


def set_rate(
    optimiser: torch.optim.Optimizer, recipe: Recipe, progress: Progress, steps: int
) -> None:
    if recipe.schedule == "cosine":
        done = (progress.step + 0.5) / steps
        factor = min(1, done / _WARM_UP) * (1 + math.cos(math.pi * done)) / 2
    elif recipe.schedule == "step":
        factor = 0.1 ** (progress.step // recipe.step_every)
    else:
        factor = 0.1**progress.rate_cuts
    for group in optimiser.param_groups:
        group["lr"] = group["full_rate"] * factor


def epochs_without_gain(history: list[dict[str, float]], measure: str) -> int:
    values = [record[measure] for record in history if measure in record]
    return len(values) - 1 - values.index(min(values)) if values else 0


def sized_for(inputs: Tensor, recipe: Recipe, done: float) -> Tensor:
    """Pictures are shrunk for the first part of a run, which makes its steps cheaper."""
    if done >= recipe.small_start or inputs.ndim < 4:
        return inputs
    side = round(inputs.shape[-1] * _SMALL)
    return nn.functional.interpolate(inputs, side, mode="bilinear", antialias=True)
