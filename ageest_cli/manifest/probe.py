"""Reading manifests through once, in a child process, before any work is done on them.

On damaged data polars may print a panic, stop early without a word, or abort the process. It
would also do so late, when it is no longer known which file the data came from.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ageest_cli.errors import UserError
from ageest_cli.manifest.conform import check_rows, conform


def probe(files: Sequence[Path], names: Sequence[str]) -> None:
    """Raise for the first of these Parquet files that is not a sound manifest."""
    pairs = zip(files, names, strict=True)
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=json.dumps([(str(file.resolve()), name) for file, name in pairs]).encode(),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    verdicts = [json.loads(line) for line in child.stdout.splitlines()]
    if fault := next(filter(None, verdicts), None):
        raise UserError(fault)
    if len(verdicts) < len(files):
        raise UserError(f"{names[len(verdicts)]} is damaged; copy it again, or make it anew.")


def scan(file: Path, name: str, folder: Path) -> pl.LazyFrame:
    return conform(pl.scan_parquet(file.absolute(), glob=False), name, folder)


def _fault(file: Path, name: str) -> str | None:
    try:
        check_rows(scan(file, name, Path()), name)
    except UserError as error:
        return str(error)
    return None


if __name__ == "__main__":
    for path, called in json.load(sys.stdin):
        print(json.dumps(_fault(Path(path), called)), flush=True)
