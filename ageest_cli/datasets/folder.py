"""A data set's folder, listed once, and the ways in which readers look things up in it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

PHOTO_SUFFIXES = frozenset({".jpg", ".jpeg", ".png"})


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        files = sorted(
            Path(parent, name)
            for parent, _, names in os.walk(self.root)
            for name in names
            if not name.startswith(".")
        )
        self.photos = [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES]
        self._others = [file for file in files if file.suffix.lower() not in PHOTO_SUFFIXES]

    def files_named(self, pattern: re.Pattern[str]) -> list[tuple[Path, re.Match[str]]]:
        """The files, other than photos, whose whole name fits."""
        return [(file, match) for file in self._others if (match := pattern.fullmatch(file.name))]

    def photos_named(self, pattern: re.Pattern[str]) -> Iterator[tuple[Path, re.Match[str]]]:
        """The photos whose name, less its suffix, fits."""
        return ((photo, match) for photo in self.photos if (match := pattern.fullmatch(photo.stem)))

    def mostly_named(self, pattern: re.Pattern[str]) -> bool:
        return 2 * sum(1 for _ in self.photos_named(pattern)) > len(self.photos)
