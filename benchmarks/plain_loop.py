"""The baseline of training_speed.py: a DataLoader over JPEG files, PIL transforms and float32.

Its net, starting weights, loss, optimiser's settings and schedule are those of `ageest train`,
and its transforms follow the `light` augmentation.
"""

import csv
import math
import sys
from pathlib import Path

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from ageest_cli.models.heads.head import LossSettings
from ageest_cli.runtime.cores import usable_cores
from ageest_cli.training.job import Job, choose_device
from ageest_cli.training.recipe import resolve
from ageest_cli.training.start import make_start


class Photos(Dataset):
    def __init__(self, table: Path, split: str, steps: list[object]) -> None:
        with table.open() as file:
            self.rows = [row for row in csv.DictReader(file) if row["split"] == split]
        self.transform = transforms.Compose([*steps, transforms.ToTensor()])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        row = self.rows[index]
        return self.transform(Image.open(row["path"])), torch.tensor(float(row["age"]))


def main(table: Path, recipe_file: str, seed: int) -> None:
    torch.set_num_threads(usable_cores())
    recipe, device = resolve(recipe_file, {}), choose_device("auto")
    net = make_start(recipe, Job(seed)).net.to(device)
    centre = transforms.CenterCrop(net.architecture.input_size)
    augmentation = [
        transforms.RandomAffine(
            5.4, (0.02, 0.02), (0.93, 1.07), interpolation=transforms.InterpolationMode.BILINEAR
        ),
        centre,
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply([transforms.ColorJitter(saturation=(0.4, 1.4), hue=0.03)], 0.4),
        transforms.RandomGrayscale(0.2),
        transforms.RandomApply([transforms.ColorJitter(0.25, 0.25)], 0.5),
        transforms.RandomApply([transforms.GaussianBlur(7, (0.4, 2.6))], 0.15),
        transforms.RandomAdjustSharpness(1.8, 0.3),
    ]
    loading = {"num_workers": usable_cores(), "persistent_workers": True}
    faces = Photos(table, "train", augmentation)
    training = DataLoader(faces, recipe.batch_size, shuffle=True, drop_last=True, **loading)
    validation = DataLoader(Photos(table, "validation", [centre]), recipe.batch_size, **loading)

    net.start_at(sum(float(row["age"]) for row in faces.rows) / len(faces))
    groups = [
        {"params": [p for p in net.parameters() if p.ndim > 1]},
        {"params": [p for p in net.parameters() if p.ndim <= 1], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, recipe.learning_rate, weight_decay=recipe.weight_decay)

    def rate(step: int) -> float:
        done = (step + 0.5) / (recipe.epochs * len(training))
        return min(1, done / 0.05) * (1 + math.cos(math.pi * done)) / 2

    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, rate)
    for epoch in range(1, recipe.epochs + 1):
        net.train()
        for pixels, ages in training:
            pixels, ages = pixels.to(device), ages.to(device)
            outputs = net.top(net.features(255 * pixels))
            optimiser.zero_grad()
            net.top.head.loss(outputs, ages, ages, LossSettings()).mean().backward()
            optimiser.step()
            schedule.step()
        net.eval()
        errors = []
        with torch.no_grad():
            for pixels, ages in validation:
                outputs = net.top(net.features(255 * pixels.to(device)))
                errors.append((net.top.estimate(outputs)[0].cpu() - ages).abs())
        print(f"Epoch {epoch}: validation MAE {torch.cat(errors).mean():.2f}", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
