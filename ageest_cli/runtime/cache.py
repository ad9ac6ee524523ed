"""Converted models, kept in the user's cache folder under a hash of what they were made from."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from ageest_cli.streams import open_output

_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    return Path(os.environ.get("AGEEST_CACHE") or user_cache_path("ageest"))


def cached(name: str, sources: Iterable[Path], convert: Callable[[], bytes]) -> bytes:
    """What `convert` makes of `sources`, from the cache if it is there and whole."""
    key = hashlib.sha256()
    for source in sources:
        with source.open("rb") as file:
            key.update(hashlib.file_digest(file, "sha256").digest())
    entry = cache_folder() / f"{name}-{key.hexdigest()[:32]}"
    with suppress(OSError), entry.open("rb", buffering=0) as kept:
        digest, content = kept.read(_DIGEST_BYTES), kept.read()
        if hashlib.sha256(content).digest() == digest:
            return content
    content = convert()
    with suppress(OSError):  # a cache that can't be written only costs time
        entry.parent.mkdir(parents=True, exist_ok=True)
        with open_output(entry) as fresh:
            fresh.writelines([hashlib.sha256(content).digest(), content])
    return content
