"""What was named on the command line: photos, folders of them, lists of them, and manifests."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from ageest_cli.errors import UserError
from ageest_cli.streams import STANDARD_STREAM, input_name, seekable_input

_PHOTO_SUFFIX = re.compile(
    r"\.(avif|bmp|gif|hei[cf]|hif|j2k|jfif|jp[2egx]|jpeg|mpo|p[bgnp]m|png|tiff?|webp)"
)
# TIFF's signature is left out, since RAW files share it.
_PHOTO_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|....jP  |....ftyp(hei[cx]|mif1|avif)", re.DOTALL
)
_VIDEO_SUFFIX = re.compile(r"\.(3gp|avi|flv|h26[45]|m2?ts|m4v|mkv|mov|mp4|mpe?g|ts|webm|wmv|y4m)")
_VIDEO_START = re.compile(
    rb"....ftyp(iso|mp4|qt  |M4V|3g|avc1)|\x1aE\xdf\xa3|RIFF....AVI |YUV4MPEG2", re.DOTALL
)


def is_video(source: Path) -> bool:
    start = _start(readable(source))
    by_name = _VIDEO_SUFFIX.fullmatch(source.suffix.lower()) and not os.path.isdir(source)  # noqa: PTH112
    return bool(_VIDEO_START.match(start) or (by_name and not _PHOTO_START.match(start)))


def is_manifest(source: Path) -> bool:
    if source.suffix.lower() in (".parquet", ".pq"):
        return True
    return _start(readable(source)).startswith(b"PAR1")


def readable(source: Path) -> Path:
    """Where to read `source`: a pipe's bytes are in its copy."""
    is_pipe = source == STANDARD_STREAM or (str(source).startswith("/dev/") and source.is_fifo())
    return seekable_input(source) if is_pipe else source


def listed_paths(listing: Path) -> Iterator[Path]:
    """The paths in a text file, one on each line."""
    with seekable_input(listing).open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        for line in lines:
            if "\0" in line:
                raise UserError(
                    f"{input_name(listing)} is not a list of paths; save it as UTF-8, one a line."
                )
            if line.strip():
                yield Path(line.rstrip("\n")).absolute()


def photo_paths(sources: Iterable[Path], skipped: Counter[str]) -> Iterator[str]:
    """Absolute paths, folders in sorted order. Files passed over are counted by their suffix."""
    for source in sources:
        if os.path.isdir(source) and source != STANDARD_STREAM:  # noqa: PTH112 (never raises)
            yield from _walk(Path(absolute(source)), source.resolve(), set(), skipped)
        else:
            yield absolute(source)


def absolute(source: Path) -> str:
    """The `path` of a photo's rows. Links are kept, since a user knows the photo by that name."""
    if source == STANDARD_STREAM:
        return str(source)
    # `..` after a link leads elsewhere than its text suggests, so only resolving can remove it.
    return str(source.parent.resolve() / source.name if ".." in source.parts else source.absolute())


def _walk(folder: Path, root: Path, followed: set[Path], skipped: Counter[str]) -> Iterator[str]:
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208 (a Path for each would cost memory)
    except OSError:
        yield str(folder)  # it becomes an unreadable row with the cause
        return
    for name in names:
        path = folder / name
        if name.startswith(".") or _is_second_way(path, root, followed):
            continue
        if os.path.isdir(path):  # noqa: PTH112
            yield from _walk(path, root, followed, skipped)
        elif _is_photo(path) or not os.path.lexists(path):  # what has just gone is not skipped
            yield str(path)
        else:
            skipped[path.suffix.lower() or "without suffix"] += 1


def _is_photo(path: Path) -> bool:
    return bool(_PHOTO_SUFFIX.fullmatch(path.suffix.lower()) or _PHOTO_START.match(_start(path)))


def _is_second_way(path: Path, root: Path, followed: set[Path]) -> bool:
    """Whether the walk reaches `path` in another way, which takes a link."""
    if not os.path.islink(path) or not os.path.exists(path):  # noqa: PTH110, PTH114
        return bool(followed) and Path(os.path.realpath(path)) in followed
    target = path.resolve()
    within = target.is_relative_to(root) and "/." not in f"/{target.relative_to(root)}"
    if within or root.is_relative_to(target) or followed & {target, *target.parents}:
        return True
    followed.add(target)
    return False


def _start(path: Path) -> bytes:
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(16)
    except OSError:
        pass
    return b""
