"""Scenes for the detector to learn from: small pictures, each with the faces in it.

Usage: python -m model.detector.scenes KIND OUTPUT SOURCE...

`wider` takes WIDER FACE's folder. People drew its boxes, and MTCNN marks the landmarks in them.
`portraits` takes manifests with crops, and `sheets` packs those edge to edge, as a yearbook or a
video call does. `things` takes folders of photos without people, and `print` makes up pages.
"""

import io
import random
import string
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from pathlib import Path

import matplotlib
import numpy as np
import polars as pl
from PIL import Image, ImageDraw, ImageFont
from scipy.io import loadmat

from ageest_cli.faces.decode import Photo
from ageest_cli.faces.detect import Detection, Detector
from ageest_cli.faces.search import Search
from ageest_cli.inference.parallel import map_in_order
from ageest_cli.inference.sources import photo_paths
from ageest_cli.manifest.columns import CROP_COLUMNS, with_known_columns
from ageest_cli.manifest.read import read_manifests
from ageest_cli.runtime.cores import usable_cores

SCENE_SIDE = 320
MOST_FACES = 64
ABSENT, DOUBTFUL, CLEAR = 0, 1, 2  # a doubtful face is neither to be found nor to be missed
# Of a training batch.
SHARES = {"wider": 0.52, "portraits": 0.18, "sheets": 0.14, "things": 0.14, "print": 0.02}
HELD_OUT_EVERY = 8  # of the photos in WIDER's validation list, and of the things

_SMALLEST_MARKED = 18
_ZOOMED_SIDE = 60
_MOST_PORTRAITS, _SHEETS, _MOST_THINGS, _PAGES = 12_000, 3_000, 5_000, 400

# A scene's faces have a row each: the state, the centre, width and height, and five points.
Scene = tuple[bytes, list[float]]


@cache
def mtcnn() -> Detector:
    return Search(detector="mtcnn").load_detector()


def row(face: Detection, state: int) -> list[float]:
    x1, y1, x2, y2 = face.box
    return [state, (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, *(face.landmarks or [0] * 10)]


def moved(faces: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The rows after a 2x3 transform that keeps shapes."""
    pairs = faces[:, 1:].reshape(-1, 7, 2)
    placed = pairs @ matrix[:, :2].T + matrix[:, 2]
    placed[:, 1] = pairs[:, 1] * np.hypot(*matrix[0, :2])
    return np.hstack([faces[:, :1], placed.reshape(-1, 14)])


def cut_scene(photo: Photo, faces: np.ndarray, scale: float, around: np.ndarray) -> list[Scene]:
    """The part of the photo around a point, unless it is too crowded."""
    whole = np.array([photo.width, photo.height]) * scale
    size = whole.clip(1, SCENE_SIDE).astype(int)
    corner = (around * scale - size / 2).clip(0, whole - size)
    picture = photo.sample(complex(*corner) / scale, 1 / scale, (int(size[0]), int(size[1])))
    faces = moved(faces, np.c_[np.eye(2) * scale, -corner])
    shown = (abs(faces[:, 1:3] - size / 2) < (size + faces[:, 3:5]) / 2).all(1) & (faces[:, 4] > 4)
    cut_off = (abs(faces[:, 1:3] - size / 2) > size / 2 - faces[:, 3:5] / 8).any(1)
    faces[cut_off, 0] = DOUBTFUL
    return [(jpeg(picture), faces[shown].ravel().tolist())] if shown.sum() <= MOST_FACES else []


def jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80, optimize=True)
    return file.getvalue()


def fitting_scale(photo: Photo) -> float:
    return min(1, SCENE_SIDE / min(photo.width, photo.height))


def wider_photos(folder: Path, *, held_out: bool = False) -> Iterator[tuple[Path, np.ndarray]]:
    """Each photo that is present, and its boxes as left, top, width, height."""
    for part in ("train", "val"):
        labels = loadmat(folder / "wider_face_split" / f"wider_face_{part}.mat")
        columns = (labels[name][:, 0] for name in ("event_list", "file_list", "face_bbx_list"))
        for (event,), names, boxes in zip(*columns, strict=True):
            for number, (name,) in enumerate(names[:, 0]):
                path = folder / f"WIDER_{part}" / "images" / event / f"{name}.jpg"
                if held_out == (part == "val" and number % HELD_OUT_EVERY == 0) and path.exists():
                    yield path, boxes[number, 0].astype(float)


def wider_scenes(path: Path, boxes: np.ndarray) -> list[Scene]:
    """A wide view of the photo, and a closer one if its faces are small in that."""
    photo, rows = Photo.open(path), []
    for left, top, width, height in boxes:
        drawn = Detection((left, top, left + width, top + height), None, None)
        (marked,) = mtcnn().refine(photo, [drawn]) if height >= _SMALLEST_MARKED else [None]
        rows.append(row(drawn, DOUBTFUL))
        if marked and np.abs(np.subtract(marked.box, drawn.box)).mean() < 0.2 * height:
            rows[-1] = row(Detection(drawn.box, marked.landmarks, None), CLEAR)
    faces, chance = np.array(rows).reshape(-1, 15), random.Random(path.name)
    if not len(clear := faces[faces[:, 0] == CLEAR]):
        return []
    wide, close = fitting_scale(photo), min(1, _ZOOMED_SIDE / np.median(clear[:, 4]))
    scales = [wide, close] if close > 1.6 * wide else [wide]
    places = (chance.choice(clear)[1:3] for _ in scales)
    return [s for each in zip(scales, places, strict=True) for s in cut_scene(photo, faces, *each)]


def wider(folder: Path) -> Iterator[list[Scene]]:
    return map_in_order(lambda each: wider_scenes(*each), wider_photos(folder), usable_cores())


def portrait_rows(manifests: tuple[Path, ...]) -> pl.LazyFrame:
    table = with_known_columns(read_manifests(list(manifests)), "split")
    alone = (pl.col("status") == "ok") & (pl.col("faces_in_photo") == 1)
    sharp = pl.col("box").list.get(3) - pl.col("box").list.get(1) >= _ZOOMED_SIDE
    table = table.filter(alone, sharp, pl.col("split").fill_null("train") == "train")
    return table.filter(pl.int_range(pl.len()).shuffle(0) < _MOST_PORTRAITS)


def portraits(*manifests: Path) -> Iterator[list[Scene]]:
    rows = portrait_rows(manifests).select(CROP_COLUMNS).collect()
    for crop, transform, box, landmarks in rows.iter_rows():
        face = np.array([row(Detection(box, landmarks, None), CLEAR)])
        yield [(crop, moved(face, np.reshape(transform, (2, 3))).ravel().tolist())]


def sheets(*manifests: Path) -> Iterator[list[Scene]]:
    chance = random.Random(0)
    people = portrait_rows(manifests).select("path", "box", "landmarks").collect().rows()
    for _ in range(_SHEETS):
        sheet, faces = Image.new("RGB", (SCENE_SIDE,) * 2), []
        for left, top, side in sheet_tiles(chance, 0, 0, SCENE_SIDE):
            path, box, landmarks = chance.choice(people)
            photo, face = Photo.open(path), np.array([row(Detection(box, landmarks, None), CLEAR)])
            whole = np.array([photo.width, photo.height])
            span = min(*whole, face[0, 4] * chance.uniform(1.1, 2.2))
            corner, step = (face[0, 1:3] - span / 2).clip(0, whole - span), span / side
            tile = photo.sample(complex(*corner), step, (side, side))
            sheet.paste(tile.convert("L") if chance.random() < 0.3 else tile, (left, top))
            faces += moved(face, np.c_[np.eye(2) / step, (left, top) - corner / step]).flat
        yield [(jpeg(sheet), faces)]


def sheet_tiles(chance: random.Random, left: int, top: int, side: int) -> Iterator[tuple[int, ...]]:
    """Squares of mixed sizes that fill this one: each one's left, top and side."""
    if side <= SCENE_SIDE // 8 or (side < SCENE_SIDE and chance.random() < 0.55):
        yield left, top, side
        return
    half = side // 2
    for right, down in product((0, half), repeat=2):
        yield from sheet_tiles(chance, left + right, top + down, half)


def thing_photos(folders: tuple[Path, ...], *, held_out: bool = False) -> list[str]:
    paths = list(photo_paths(folders, Counter()))
    random.Random(0).shuffle(paths)
    return [path for at, path in enumerate(paths) if held_out == (at % HELD_OUT_EVERY == 0)]


def thing_scene(path: str) -> list[Scene]:
    """Such sets hold a person now and then, so what MTCNN is sure of is left in doubt."""
    photo = Photo.open(path)
    found = mtcnn().detect(photo, 20 / fitting_scale(photo), turns=False)
    faces = np.array([row(face, DOUBTFUL) for face in found if (face.confidence or 0) > 0.98])
    middle = np.array([photo.width, photo.height]) / 2
    return cut_scene(photo, faces.reshape(-1, 15), fitting_scale(photo), middle)


def things(*folders: Path) -> Iterator[list[Scene]]:
    return map_in_order(thing_scene, thing_photos(folders)[:_MOST_THINGS], usable_cores())


def pages() -> Iterator[list[Scene]]:
    chance, fonts = random.Random(0), Path(matplotlib.get_data_path(), "fonts", "ttf")
    names = sorted(each for each in fonts.glob("DejaVu*") if "Display" not in each.name)
    for number in range(_PAGES):
        paper, ink = (tuple(chance.choices(range(at, at + 100), k=3)) for at in (156, 0))
        if number % 4 == 0:
            paper, ink = ink, paper
        page, size = Image.new("RGB", (SCENE_SIDE,) * 2, paper), round(6 * 9 ** chance.random())
        font, letters = ImageFont.truetype(chance.choice(names), size), string.printable[:95]
        for top in range(0, SCENE_SIDE, round(size * chance.uniform(1, 2))):
            line = "".join(chance.choices(letters + string.ascii_lowercase * 6 + " " * 40, k=110))
            ImageDraw.Draw(page).text((0, top), line, ink, font)
        if number % 8 == 1:
            noise = np.random.default_rng(number).integers(256, size=(6 * size,) * 2 + (3,))
            page = Image.fromarray(noise.astype(np.uint8)).resize(page.size)
        yield [(jpeg(page), [])]


KINDS: dict[str, Callable[..., Iterator[list[Scene]]]] = {
    "wider": wider,
    "portraits": portraits,
    "sheets": sheets,
    "things": things,
    "print": pages,
}


def main(kind: str, output: str, *sources: str) -> None:
    scenes = [scene for each in KINDS[kind](*map(Path, sources)) for scene in each]
    table = pl.DataFrame(scenes, {"picture": pl.Binary, "faces": pl.List(pl.Float32)}, orient="row")
    table.with_columns(weight=SHARES[kind] / pl.len()).write_parquet(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
