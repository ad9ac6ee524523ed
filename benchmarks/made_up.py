"""Labelled photos made from a few real ones, for the scaling benchmark and the manual's test."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops

_BLOTCHES = (32, 32)
_PHOTOS_OF_A_PERSON = 2


def labels(count: int, folder: str) -> list[dict[str, object]]:
    """Rows of path, age and subject. The ages mean nothing."""
    people = (number // _PHOTOS_OF_A_PERSON for number in range(count))
    return [
        {"path": f"{folder}/{number:06}.jpg", "age": 5 + person * 7 % 70, "subject": f"p{person}"}
        for number, person in enumerate(people)
    ]


def write_photos(originals: Sequence[Path], targets: Sequence[Path], seed: int = 0) -> None:
    """Each gets its own blotches of light, so that ageest doesn't take them for copies."""
    random = np.random.default_rng(seed)
    for original, target in zip(cycle(originals), targets):
        photo = Image.open(original).convert("RGB")
        light = Image.fromarray(random.integers(150, 256, _BLOTCHES, np.uint8))
        light = light.resize(photo.size, Image.Resampling.BILINEAR).convert("RGB")
        target.parent.mkdir(parents=True, exist_ok=True)
        ImageChops.multiply(photo, light).save(target, quality=85)
