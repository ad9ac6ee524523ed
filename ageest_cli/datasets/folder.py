"""A data set's folder, listed once, and the ways in which readers look things up in it."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from ageest_cli.errors import UserError
from ageest_cli.inference.sources import photo_paths


class Folder:
    """`source` is the folder, or one label file in it. Photos are sought in `photo_root`."""

    def __init__(self, source: Path, photo_root: Path | None = None) -> None:
        self.source = source
        self.is_whole = source.is_dir()
        self.root = (source if self.is_whole else source.parent).resolve()
        self.photo_root = photo_root.resolve() if photo_root else self.root
        self._by_tail: dict[int, dict[str, list[Path]]] = {}

    @cached_property
    def photos(self) -> list[Path]:
        return [Path(path) for path in photo_paths([self.photo_root], Counter())]

    @cached_property
    def _listing(self) -> list[tuple[str, str]]:
        """The folder and the name of each file that may hold labels."""
        if not self.is_whole:
            return [(str(self.root), self.source.name)]
        files = []
        for parent, folders, names in os.walk(self.root):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            files += [(parent, name) for name in sorted(names) if not name.startswith(".")]
        return files

    def files_named(self, pattern: re.Pattern[str]) -> list[tuple[Path, re.Match[str]]]:
        """The files whose whole name fits."""
        return [
            (Path(parent, name), match)
            for parent, name in self._listing
            if (match := pattern.fullmatch(name))
        ]

    def parts(self, pattern: re.Pattern[str]) -> list[tuple[Path, str]]:
        """A set's label files, each with the part that it lists: `pattern`'s first group."""
        files: dict[str, Path] = {}
        for file, match in self.files_named(pattern):
            if (first := files.setdefault(match[1].lower(), file)) != file:
                raise UserError(f"{first} and {file} list the same photos; move one of them away.")
        return [(file, part) for part, file in files.items()]

    def photos_named(self, pattern: re.Pattern[str]) -> Iterator[tuple[Path, re.Match[str]]]:
        """The photos whose name, less its suffix, fits."""
        return ((photo, match) for photo in self.photos if (match := pattern.fullmatch(photo.stem)))

    def most_photos(self, fits: Callable[[Path], object]) -> bool:
        return self.is_whole and 2 * sum(bool(fits(p)) for p in self.photos) > len(self.photos)

    def mostly_named(self, pattern: re.Pattern[str]) -> bool:
        return self.most_photos(lambda photo: pattern.fullmatch(photo.stem))

    def find(self, tail: str) -> Path | None:
        """The one photo whose path ends in `tail`, in any folder and any case."""
        parts = Path(tail).parts
        depth = len(parts)
        if depth not in self._by_tail:
            self._by_tail[depth] = defaultdict(list)
            for photo in self.photos:
                self._by_tail[depth][_key(photo.parts[-depth:])].append(photo)
        found = self._by_tail[depth].get(_key(parts), [])
        if len(found) > 1:
            raise UserError(
                f"{tail} could be {found[0]} or {found[1]}; name the right folder with --photos."
            )
        return found[0] if found else None

    def locate(self, tail: str) -> Path:
        """Like `find`, but a photo that is missing gets the place where it should be."""
        return self.find(tail) or self.photo_root / tail


def _key(parts: tuple[str, ...]) -> str:
    # macOS stores accents apart from their letters, and spreadsheets store them joined.
    return unicodedata.normalize("NFC", "/".join(parts)).casefold()
