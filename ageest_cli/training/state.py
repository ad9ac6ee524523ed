"""A run's state on disk, from which it carries on after an interruption."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ageest_cli.errors import UserError
from ageest_cli.streams import open_output

Weights = dict[str, Tensor]


@dataclass
class Progress:
    step: int = 0
    epoch_loss: float = 0.0  # summed over this epoch's steps so far
    rate_cuts: int = 0
    history: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class StateFile:
    path: Path
    run: dict[str, str]  # keys of all that decides the result, under names for messages

    def save(
        self, progress: Progress, model: nn.Module, optimiser: torch.optim.Optimizer, best: Weights
    ) -> None:
        tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
        tensors |= {f"best/{name}": value for name, value in best.items()}
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in moments.items()}
        record = json.dumps({"run": self.run, "progress": asdict(progress)})
        tensors = {name: value.contiguous() for name, value in tensors.items()}
        with open_output(self.path) as file:
            file.write(safetensors.torch.save(tensors, {"state": record}))

    def check(self) -> Progress | None:
        """How far the saved run got; refused if that is another run."""
        if not self.path.exists():
            return None
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                record = json.loads(file.metadata()["state"])
        except (safetensors.SafetensorError, TypeError, KeyError, ValueError) as error:
            raise UserError(f"{self.path} is damaged; delete it to start again.") from error
        if changed := [name for name, key in self.run.items() if record["run"].get(name) != key]:
            raise UserError(
                f"{self.path} belongs to a run with other {' and '.join(changed)}; "
                "restore those, or delete it to start again."
            )
        return Progress(**record["progress"])

    def restore(self, model: nn.Module, optimiser: torch.optim.Optimizer) -> Weights:
        """Load the model and the optimiser, and return the best weights so far."""
        parts: dict[str, Weights] = {"model": {}, "best": {}, "optimiser": {}}
        for key, value in safetensors.torch.load_file(self.path).items():
            part, _, name = key.partition("/")
            parts[part][name] = value
        model.load_state_dict(parts["model"])
        parameters = [each for group in optimiser.param_groups for each in group["params"]]
        for key, value in parts["optimiser"].items():
            index, name = key.split("/")
            parameter = parameters[int(index)]
            # Fused optimisers need each moment laid out in memory as its parameter is.
            like = value if name == "step" else parameter
            optimiser.state[parameter][name] = torch.empty_like(
                like, device=parameter.device
            ).copy_(value)
        return parts["best"]


def copy_of(model: nn.Module) -> Weights:
    return {name: value.clone() for name, value in model.state_dict().items()}
