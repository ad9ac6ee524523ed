"""What was named on the command line: photos, folders of them, lists of them, and manifests."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from ageest_cli.streams import STANDARD_STREAM, seekable_input

PHOTO_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .hif .j2k .jfif .jp2 .jpe .jpeg .jpg .jpx .mpo .pbm .pgm .png "
    ".pnm .ppm .tif .tiff .webp".split()
)


def is_manifest(source: Path) -> bool:
    if source.suffix.lower() in (".parquet", ".pq"):
        return True
    if source != STANDARD_STREAM and not source.is_fifo() and not source.is_file():
        return False
    with seekable_input(source).open("rb") as file:
        return file.read(4) == b"PAR1"


def photo_paths(sources: Iterable[Path], skipped: Counter[str]) -> Iterator[str]:
    """Absolute paths, folders in sorted order. Files passed over are counted by their suffix."""
    for source in sources:
        if source == STANDARD_STREAM:
            yield str(source)
        elif source.is_dir():
            yield from _walk(os.path.abspath(source), set(), skipped)  # noqa: PTH100
        else:
            yield os.path.abspath(source)  # noqa: PTH100


def _walk(folder: str, visited: set[tuple[int, int]], skipped: Counter[str]) -> Iterator[str]:
    status = Path(folder).stat()
    if (status.st_dev, status.st_ino) in visited:
        return
    visited.add((status.st_dev, status.st_ino))
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        suffix = Path(entry.name).suffix.lower()
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, visited, skipped)
        elif suffix in PHOTO_SUFFIXES:
            yield entry.path
        else:
            skipped[suffix or "no suffix"] += 1
