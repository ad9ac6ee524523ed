"""Test clips made from moving stills, for the video benchmark and the tests."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image

from ageest_cli import Estimator

RATE = 30
BACKGROUND = (96, 110, 120)


def head_shot(photo: Path, estimator: Estimator) -> Image.Image:
    """A square around the photo's largest face, which takes up about half of it."""
    x1, y1, x2, y2 = estimator.predict(photo)[0].box
    reach = 0.8 * (y2 - y1)
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    return Image.open(photo).convert("RGB").crop((x - reach, y - reach, x + reach, y + reach))


def scene(
    size: tuple[int, int], people: Sequence[tuple[Image.Image, float, float, float]], number: int
) -> Image.Image:
    """Frame `number`: each head shot at its x, y and side, swaying and leaning in and out."""
    frame = Image.new("RGB", size, BACKGROUND)
    for index, (head, x, y, side) in enumerate(people):
        phase = 2 * math.pi * number / (2 * RATE) + index
        side = round(side * (1 + 0.08 * math.sin(phase)))
        head = head.resize((side, side)).rotate(
            6 * math.cos(phase), Image.Resampling.BILINEAR, fillcolor=BACKGROUND
        )
        frame.paste(head, (round(x - side / 2), round(y - side / 2)))
    return frame


def write_clip(
    path: Path,
    frames: Iterable[Image.Image],
    *,
    milliseconds: Sequence[int] | None = None,
    rotation: int = 0,
    pixel_aspect: int = 1,
) -> Path:
    """H.264. Frames are stored turned back by `rotation`, as a phone stores them."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast", "crf": "20"})
        stream.cctx.time_base = Fraction(1, 1000)
        stream.cctx.sample_aspect_ratio = Fraction(pixel_aspect)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, image in enumerate(frames):
            image = image.resize((image.width // pixel_aspect, image.height))
            frame = av.VideoFrame.from_image(image.rotate(-rotation, expand=True))
            if not number:
                stream.cctx.width, stream.cctx.height = frame.width, frame.height
            frame.pts = milliseconds[number] if milliseconds else round(1000 * number / RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
