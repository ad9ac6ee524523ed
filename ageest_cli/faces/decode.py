"""Photos as upright RGB pixels, decoded no larger than they are needed."""

import hashlib
import io
import math
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from ageest_cli.errors import PhotoTooLargeError, UnreadablePhotoError
from ageest_cli.faces.align import PADDING, Matrix, warp

PhotoSource = str | os.PathLike[str] | Image.Image | NDArray[np.uint8]

MAX_PIXELS = 200_000_000
MAX_FILE_BYTES = 2 * 1024**3

_JPEGS = ("JPEG", "MPO")
_COMMON_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM")
_RARER_FORMATS = ("WEBP", "TIFF", "JPEG2000", "AVIF")
_SMALLEST_DRAFT = 150  # decoding a shorter side below this saves less than a second decode costs
_SMALL_PIECE = 1 / 8  # of the photo
_MOST_SAMPLES = 4  # along each side of a pixel
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow refuses at twice its setting, and by default that is below our limit.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)


class Photo:
    """A picture at full, half, quarter... size. Coordinates are those of the upright, full one."""

    def __init__(self, image: Image.Image, name: str, content: bytes | None = None) -> None:
        self.name, self._image, self._content = name, image, content
        self._levels: dict[int, Image.Image] = {}
        if image.width * image.height > MAX_PIXELS:
            raise _too_large(name)
        with _decoding(name):
            self.pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
            if image.format not in _JPEGS:
                image.load()  # only then is the orientation known, or in a TIFF applied
        orientation = _orientation(image)
        self._turn = _UPRIGHT.get(orientation)
        self.width, self.height = image.size[::-1] if orientation > 4 else image.size

    @classmethod
    def open(cls, source: PhotoSource) -> Self:
        """From a path, a PIL image, or an array of height x width x RGB."""
        if isinstance(source, Image.Image):
            return cls(source, "The image")
        if isinstance(source, np.ndarray):
            if source.dtype != np.uint8 or source.shape[2:] not in ((), (3,), (4,)):
                raise UnreadablePhotoError(
                    f"The array is {source.dtype} {source.shape}; pass uint8 (height, width, 3)."
                )
            with _decoding("The array"):
                return cls(Image.fromarray(source), "The array")
        return cls.from_bytes(read_photo(Path(source)), os.fspath(source))

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> Self:
        with _decoding(name):
            return cls(_identify(content), name, content)

    def level(
        self, step: float, stretch: float = 1, pixels: float = math.inf
    ) -> tuple[Image.Image, int]:
        """A copy whose pixel spans at most `step` of the photo's, and what it spans.

        It is the smallest such, unless making that costs far more than the `pixels` to be taken
        from it. What is already decoded will do if that needs enlarging by at most `stretch`.
        """
        if step < (finest := min(self._levels, default=1)) <= step * stretch:
            step = finest
        wanted = 1 << max(0, int(step).bit_length() - 1)
        if wanted < min(self._levels, default=wanted + 1):
            self._decode(wanted)
        finer = max(reduction for reduction in self._levels if reduction <= wanted)
        if finer < wanted and pixels * step**2 > _SMALL_PIECE * self.width * self.height:
            self._levels[wanted] = self._levels[finer].reduce(wanted // finer)
            finer = wanted
        return self._levels[finer], finer

    def cut(self, matrix: Matrix, size: int, stretch: float = 1) -> Image.Image:
        """`align.warp` of the photo, from a small copy that has the detail."""
        image, reduction = self.level(_step(matrix), stretch, size**2)
        return warp(image, matrix * (reduction, reduction, 1), size)

    def cut_all(
        self, placings: Sequence[tuple[Matrix, int]], stretch: float = 1
    ) -> Iterator[Image.Image]:
        """`cut` for each matrix and size, with at most one more decode."""
        if placings:
            self.level(stretch * min(_step(matrix) for matrix, _ in placings), pixels=0)
        return (self.cut(*placing, stretch) for placing in placings)

    def sample(
        self, corner: complex, step: complex, size: tuple[int, int], *, stretch: float = 1
    ) -> Image.Image:
        """A quicker `cut`, for the detector: rows start at `corner` and advance by `step`."""
        image, reduction = self.level(abs(step), stretch, math.prod(size))
        samples = min(max(2, math.ceil(abs(step) / reduction)), _MOST_SAMPLES)
        corner, step = corner / reduction, step / reduction / samples
        matrix = (step.real, -step.imag, corner.real, step.imag, step.real, corner.imag)
        finer = (samples * size[0], samples * size[1])
        sampled = image.transform(finer, Image.Transform.AFFINE, matrix, fillcolor=PADDING)
        return sampled.reduce(samples)

    def _decode(self, reduction: int) -> None:
        image, reduced_by = self._image, 1
        with _decoding(self.name):
            if self._content and image.format in _JPEGS:
                if self._levels:
                    image = _identify(self._content)
                reduction = max(1, min(reduction, min(image.size) // _SMALLEST_DRAFT))
                width = image.width
                if draft := image.draft(None, (width // reduction, image.height // reduction)):
                    reduced_by = round(width / draft[1][2])
            image.load()
            image = _as_rgb(image)
        self._levels[reduced_by] = image if self._turn is None else image.transpose(self._turn)


def _orientation(image: Image.Image) -> int:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # damaged metadata, of which there are many kinds, spoils no pixel
        return 1
    return orientation if orientation in _UPRIGHT else 1


def _step(matrix: Matrix) -> float:
    return 1 / math.hypot(matrix[0, 0], matrix[0, 1])


def read_photo(path: Path) -> bytes:
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            os.scandir(path).close()  # the walk passes on a folder that it couldn't list
        if not stat.S_ISREG(status.st_mode):
            raise UnreadablePhotoError(f"{path} is not a regular file; name a photo.")
        if status.st_size > MAX_FILE_BYTES:
            raise PhotoTooLargeError(f"{path} is over 2 GiB; save a smaller copy.")
        if not status.st_size:
            raise UnreadablePhotoError(f"{path} is empty; copy it again.")
        return path.read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnreadablePhotoError(f"{path} can't be read ({cause}); check the path.") from error


def photo_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _identify(content: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(content), formats=_COMMON_FORMATS)
    except UnidentifiedImageError:
        return Image.open(io.BytesIO(content), formats=_load_rarer_formats())


@cache
def _load_rarer_formats() -> tuple[str, ...]:
    try:
        from pillow_heif import register_heif_opener
    except ModuleNotFoundError:  # the device install leaves it out
        return _RARER_FORMATS
    register_heif_opener()
    return (*_RARER_FORMATS, "HEIF")


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadablePhotoError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except UnidentifiedImageError as error:
        raise UnreadablePhotoError(
            f"{name} is not a photo in a format that ageest reads; save it as JPEG or PNG."
        ) from error
    except Exception as error:  # Pillow's decoders raise many kinds on damaged bytes
        raise UnreadablePhotoError(
            f"{name} is damaged or cut off ({str(error).strip()}); copy it again."
        ) from error


def _too_large(name: str) -> PhotoTooLargeError:
    return PhotoTooLargeError(
        f"{name} has over {MAX_PIXELS // 10**6} megapixels; save a smaller copy."
    )


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # `convert` would clip these
        values: NDArray[Any] = np.nan_to_num(np.asarray(image))
        # The 32-bit modes don't say what white is.
        ranges = (65535,) if image.mode.startswith("I;") else (1, 255, 65535)
        white = next((top for top in ranges if values.max() <= top), values.max())
        image = Image.fromarray((values * np.float32(255 / white) + 0.5).clip(0, 255).astype("u1"))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, PADDING)
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")
