"""Copies of photos with each face's box, age and interval drawn on."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from threading import Lock

from PIL import Image, ImageDraw, ImageFont

from ageest_cli.errors import UnreadablePhotoError, UsageError, UserError
from ageest_cli.faces.decode import Photo
from ageest_cli.inference.parallel import map_in_order
from ageest_cli.inference.rows import FAILED, Row, Work
from ageest_cli.inference.sources import absolute, readable
from ageest_cli.streams import STANDARD_STREAM, open_output

_COLOUR = (255, 214, 0)
_LOCKS = 64
_MARK = b"Annotated by ageest"  # the JPEG comment by which a copy is told from an original


class Annotator:
    """Writes JPEGs under `folder`, laid out as the photos are below what the `sources` share."""

    def __init__(self, folder: Path, sources: Sequence[Path]) -> None:
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is a file; give --annotate a folder.")
        for source in sources:
            if source.is_dir() and folder.resolve().is_relative_to(source.resolve()):
                raise UsageError(
                    f"{folder} lies within {source}, so the copies would be read as photos; "
                    "give --annotate a folder outside it."
                )
        places = [Path(absolute(source)).absolute() for source in sources]
        folders = [place if place.is_dir() else place.parent for place in places]
        self._folder, self._root = folder, Path(os.path.commonpath(folders or [Path.cwd()]))
        self._copied: set[str] = set()
        self._locks = [Lock() for _ in range(_LOCKS)]
        folder.mkdir(parents=True, exist_ok=True)

    def after(self, work: Work, workers: int) -> Work:
        """`work`, and a copy of each photo that it has rows for."""

        def annotated(tasks: Iterable[Row]) -> Iterator[list[Row]]:
            # A manifest has a task for each face, and all of a photo's faces go on one copy.
            by_photo = groupby(work(tasks), lambda rows: rows and rows[0]["path"])
            photos = (list(results) for _, results in by_photo)
            return chain.from_iterable(map_in_order(self._copy, photos, workers, fork=False))

        return annotated

    def _copy(self, results: list[list[Row]]) -> list[list[Row]]:
        rows = list(chain.from_iterable(results))
        if not rows or not rows[0]["path"] or rows[0]["status"] in FAILED:
            return results
        path = Path(rows[0]["path"])
        try:
            with self._locks[hash(path) % _LOCKS]:  # another thread may have the same photo
                self._draw(path, rows)
        except UnreadablePhotoError as error:  # a manifest's crops outlive its photos
            rows[0]["error"] = f"No annotated copy was made: {error}"
        return results

    def _draw(self, path: Path, rows: list[Row]) -> None:
        """A sorted manifest parts a photo's rows, so later ones go on this run's earlier copy."""
        source = self._target(path) if str(path) in self._copied else readable(path)
        image = Photo.open(source).level(1)[0]
        draw_ages(image, rows)
        with open_output(self._target(path)) as file:
            image.save(file, "JPEG", quality=90, comment=_MARK)
        self._copied.add(str(path))

    def _target(self, path: Path) -> Path:
        path = self._root / ("photo" if path == STANDARD_STREAM else os.path.normpath(path))
        root = self._root if path.is_relative_to(self._root) else path.anchor
        target = self._folder / path.relative_to(root)
        if target.suffix.lower() not in (".jpg", ".jpeg"):
            target = target.with_name(f"{target.name}.jpg")
        if target.exists():
            with target.open("rb") as existing:
                if _MARK not in existing.read(256):
                    raise UserError(
                        f"{target} is not an annotated copy and would be lost; "
                        "give --annotate another folder."
                    )
        target.parent.mkdir(parents=True, exist_ok=True)
        return target


def draw_ages(image: Image.Image, rows: Iterable[Row]) -> None:
    draw = ImageDraw.Draw(image)
    for row in rows:
        if row.get("predicted_age") is None:
            continue
        x1, y1, x2, y2 = row["box"]
        size = max(12, round((x2 - x1) / 6))
        margin, font = size // 6, ImageFont.load_default(size)
        label = "{predicted_age:.0f} ({predicted_low:.0f}-{predicted_high:.0f})".format(**row)
        width, height = draw.textlength(label, font) + 2 * margin, size + 2 * margin
        left, top = max(0, min(x1, image.width - width)), max(0, y1 - height)
        draw.rectangle((x1, y1, x2, y2), outline=_COLOUR, width=margin)
        draw.rectangle((left, top, left + width, top + height), fill=_COLOUR)
        draw.text((left + margin, top + height / 2), label, "black", font, anchor="lm")
