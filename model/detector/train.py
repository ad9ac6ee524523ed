"""Train the bundled detector's two nets together, and write them as ONNX files.

Usage: python -m model.detector.train FOLDER SCENES...

The marker learns on the finder's own mistakes, as they are at each step.
"""

import argparse
import copy
import io
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from ageest_cli.faces.align import PADDING
from ageest_cli.faces.one_pass import MARKER_SIDE
from ageest_cli.runtime.cores import usable_cores
from ageest_cli.training.cpu import QuickConvolutions, keep_freed_memory
from ageest_cli.training.job import Job, choose_device
from model.detector.losses import VIEW_STEP, finder_loss, marker_loss, windows_around
from model.detector.nets import Finder, Marker, to_onnx
from model.detector.scenes import MOST_FACES, SCENE_SIDE
from model.detector.views import Faces, cut, random_views

# A portrait reaches the finder as a few cells, all of them at a border.
VIEW_SIDES = (192, 192, 96, 192, 64)
NORMS_FROZEN_FROM = 0.85  # of the steps; batch statistics differ with the views' side
STEPS_BETWEEN_REPORTS = 500
WEIGHTS = "nets.pt"


def load(table: pl.DataFrame, device: torch.device) -> tuple[Tensor, Tensor]:
    """All scenes as bytes [N, 3, S, S], and their faces as `Faces.of` takes them."""

    def decode(jpeg: bytes) -> np.ndarray:
        picture = Image.open(io.BytesIO(jpeg)).convert("RGB")
        border = (0, 0, SCENE_SIDE - picture.width, SCENE_SIDE - picture.height)
        return np.asarray(ImageOps.expand(picture, border, PADDING))

    scenes = torch.empty(len(table), SCENE_SIDE, SCENE_SIDE, 3, dtype=torch.uint8, device=device)
    with ThreadPoolExecutor(usable_cores()) as pool:
        for part, rows in zip(scenes.split(512), table.iter_slices(512), strict=True):
            part.copy_(torch.from_numpy(np.stack(list(pool.map(decode, rows["picture"])))))
    faces = np.zeros((len(table), MOST_FACES, 15), np.float32)
    for slots, numbers in zip(faces, table["faces"], strict=True):
        slots.ravel()[: len(numbers)] = numbers
    return scenes.permute(0, 3, 1, 2), torch.from_numpy(faces).to(device)


def losses(nets: nn.ModuleDict, pixels: Tensor, faces: Faces, job: Job) -> Tensor:
    """The finder's loss, the marker's, and the landmarks' error."""

    def run(net: nn.Module, doubled: Tensor) -> Tensor:
        halved = nn.functional.avg_pool2d(doubled, 2)
        with job.autocast() if halved.is_cuda else QuickConvolutions():
            return net(halved.contiguous(memory_format=torch.channels_last))

    finding, proposed = finder_loss(run(nets["finder"], pixels), faces)
    centre, axis = (torch.cat(each, 1) for each in zip(proposed, windows_around(faces)))  # noqa: B905
    marked = run(nets["marker"], cut(pixels, centre, axis, VIEW_STEP * MARKER_SIDE))
    return torch.stack([finding, *marker_loss(marked, (centre, axis), faces)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scenes", type=Path, nargs="+")
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--init", type=Path, help=f"an earlier run's {WEIGHTS}")
    options = parser.parse_args()
    job = Job(device=choose_device("auto"))
    job.reseed()
    table = pl.read_parquet(options.scenes)
    scenes, faces = load(table, job.device)
    chances = torch.tensor(table["weight"].to_numpy()).to(job.device)

    keep_freed_memory()
    nets = nn.ModuleDict({"finder": Finder(), "marker": Marker()})
    if options.init:
        nets.load_state_dict(torch.load(options.init, weights_only=True, map_location="cpu"))
    nets.to(job.device, memory_format=torch.channels_last)
    groups = [
        {"params": [each for each in nets.parameters() if each.ndim > 1], "weight_decay": 0.05},
        {"params": [each for each in nets.parameters() if each.ndim == 1], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 5e-3, options.steps, pct_start=0.03, final_div_factor=100, cycle_momentum=False
    )
    options.folder.mkdir(parents=True, exist_ok=True)
    totals, started = torch.zeros(3, device=job.device), time.monotonic()
    for step in range(1, options.steps + 1):
        if step == round(NORMS_FROZEN_FROM * options.steps):
            nets.eval()
        chosen = torch.multinomial(chances, options.batch_size, replacement=True)
        side = VIEW_SIDES[step % len(VIEW_SIDES)]
        figures = losses(nets, *random_views(scenes[chosen], Faces.of(faces[chosen]), side), job)
        figures[:2].sum().backward()
        nn.utils.clip_grad_norm_(nets.parameters(), 5)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        totals += figures.detach()
        if step % STEPS_BETWEEN_REPORTS == 0 or step == options.steps:
            finding, marking, error = totals / ((step - 1) % STEPS_BETWEEN_REPORTS + 1)
            print(
                f"Step {step:,}, {time.monotonic() - started:.0f} s: finder's loss {finding:.3f}, "
                f"marker's {marking:.3f}, landmarks off by {error:.2%} of the face",
                flush=True,
            )
            totals.zero_()
            torch.save(nets.state_dict(), options.folder / WEIGHTS)
            for name, net in nets.items():
                (options.folder / f"{name}.onnx").write_bytes(to_onnx(copy.deepcopy(net)))


if __name__ == "__main__":
    main()
