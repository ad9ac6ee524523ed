"""The `fingerprint` column: a tiny grey thumbnail by which copies of a photo are recognised.

It depends on its own row alone, so it stays right when manifests are filtered or merged.
"""

import io
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from ageest_cli.errors import UnreadablePhotoError, UserError
from ageest_cli.faces.align import CROP_FRAMING, DAMAGED_CROP
from ageest_cli.faces.decode import Photo, photo_hash, read_photo
from ageest_cli.manifest.columns import Table, with_known_columns
from ageest_cli.manifest.read import batches
from ageest_cli.progress import Advance, Note
from ageest_cli.protocols.likeness import SIDE, Thumbnails
from ageest_cli.runtime.cores import usable_cores

_OF_CROP, _OF_PHOTO = b"c", b"p"  # the first byte
# In face units. Less is upset by shifts of the landmarks; more takes in the padding around tight
# photos, which unrelated faces share.
_SPAN = 2.7
_STORED = pl.col("fingerprint")
_IS_WHOLE = (_STORED.bin.size() == 1 + SIDE * SIDE).fill_null(False)


def with_fingerprints(table: Table, advance: Advance = lambda *_: None) -> Table:
    """Fill `fingerprint` from the crop, or from the photo if faces haven't been looked for yet.

    A photo that is read for this gets its `photo_hash` too.
    """
    rows = with_known_columns(table.lazy(), "photo_hash", "fingerprint", "path", "status", "crop")
    # Asking the transform spares reading the crops when nothing is missing.
    has_crop = pl.lit(False)
    if {"crop", "crop_transform"} <= set(table.collect_schema()):
        has_crop = pl.col("crop_transform").is_not_null()
    wanted = (
        pl.when(has_crop)
        .then(~(_IS_WHOLE & _STORED.bin.starts_with(_OF_CROP)))
        .otherwise(~_IS_WHOLE & pl.col("status").is_null())
        .alias("wanted")
    )
    stored = rows.select("photo_hash", pl.when(_IS_WHOLE).then(_STORED), wanted).collect()
    missing, known = stored["wanted"].to_numpy(), stored.drop("wanted")
    if missing.any():
        made: list[pl.DataFrame] = []
        done, total = 0, int(missing.sum())
        with ThreadPoolExecutor(usable_cores()) as pool:
            for part in batches(rows.filter(wanted).select("photo_hash", "crop", "path")):
                identities = list(pool.map(_identify, *part))
                made.append(pl.DataFrame(identities, known.schema, orient="row"))
                advance("Fingerprinting", done := done + len(part), total, "")
        places = np.where(missing, len(known) + missing.cumsum() - 1, np.arange(len(known)))
        known = pl.concat([known, *made])[places]
    return table.with_columns(known.get_columns())


def note_mixed_kinds(tables: Iterable[pl.LazyFrame], note: Note) -> None:
    """A face's fingerprint never matches that of the whole photo."""
    kinds = (table.select(_STORED.bin.slice(0, 1).unique()).collect() for table in tables)
    if {_OF_CROP, _OF_PHOTO} <= {kind for each in kinds for kind in each.to_series()}:
        note(
            "Only some rows have crops, and re-saved copies between those and the others are "
            "not found; run `ageest detect-align` on all first."
        )


def as_thumbnails(fingerprints: pl.Series) -> Thumbnails:
    """Fingerprints, none of them null, as one array."""
    pixels = fingerprints.bin.slice(1).bin.reinterpret(dtype=pl.Array(pl.UInt8, SIDE * SIDE))
    return pixels.to_numpy().reshape(-1, SIDE, SIDE)


def _identify(
    known_hash: str | None, crop: bytes | None, path: str | None
) -> tuple[str | None, bytes | None]:
    if crop is not None:
        return known_hash, _OF_CROP + _crop_thumbnail(crop).tobytes()
    try:
        content = read_photo(Path(path or ""))
        photo = Photo.from_bytes(content, str(path))
        image, _ = photo.level(min(photo.width, photo.height) / (4 * SIDE))
    except UnreadablePhotoError:  # `detect-align` is the step that reports these
        return known_hash, None
    thumbnail = image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return known_hash or photo_hash(content), _OF_PHOTO + thumbnail.tobytes()


def _crop_thumbnail(crop: bytes) -> Image.Image:
    """A crop is level and centred on the face, so its middle serves, decoded at reduced size."""
    try:
        image = Image.open(io.BytesIO(crop), formats=["JPEG"])
        side: float = image.width
        if draft := image.draft("L", (3 * SIDE, 3 * SIDE)):
            side = draft[1][2]
        margin = side * (1 - _SPAN / CROP_FRAMING.span) / 2
        middle = (margin, margin, side - margin, side - margin)
        return image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR, middle)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(DAMAGED_CROP) from error
