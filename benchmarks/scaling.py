"""Every command, the pipes and the Python API, at a usual size and at ten times that.

Each job runs once, in a new process, and its time includes start-up. Memory is the peak of the
anonymous memory of all its processes together, so the page cache doesn't count. Needs Linux.
Exits 1 if a target is missed.
"""

import argparse
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from ageest_cli import Estimator
from ageest_cli.inference.sources import photo_paths
from ageest_cli.inference.timing import demo_photo, hardware
from ageest_cli.protocols.fingerprints import with_fingerprints
from ageest_cli.protocols.likeness import SIDE
from ageest_cli.reports.table import Table
from benchmarks import clips, imdb_mat, made_up

GROWTH = 10
MOST_TIME_RATIO, MOST_MEMORY_RATIO, MOST_MEGABYTES = 11, 1.5, 4000
SECONDS_BETWEEN_LOOKS = 0.05
ENVIRONMENT = os.environ | {
    "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
}
API = """
from pathlib import Path
from ageest_cli import Estimator
estimator = Estimator.load()
for photo in Path("photos").iterdir(): estimator.predict(photo)
"""


@dataclass(frozen=True)
class Job:
    size: int
    unit: str
    needs: str  # a method of Inputs
    command: str  # run by bash, in the inputs' folder
    bounded_memory: bool = False


JOBS = {
    "predict": Job(200, "photos", "photos", "ageest predict photos", True),
    "predict-video": Job(60, "frames", "video", "ageest predict clip.mp4", True),
    "python-api": Job(200, "photos", "photos", f"python -c '{API}'", True),
    "detect-align": Job(200, "photos", "photos", "ageest detect-align photos", True),
    "ingest": Job(5000, "rows", "long_table", "ageest ingest long.csv"),
    "clean-imdbwiki": Job(10_000, "rows", "imdb", "ageest clean-imdbwiki --keep-missing imdb"),
    "merge": Job(200, "faces", "faces", "ageest merge faces.parquet"),
    "make-folds": Job(200, "faces", "faces", "ageest make-folds faces.parquet"),
    "show": Job(200, "faces", "faces", "ageest show faces.parquet --sheet sheet.jpg"),
    "train": Job(200, "faces", "faces", "ageest train faces.parquet --epochs 1"),
    "calibrate": Job(200, "faces", "faces", "ageest calibrate faces.parquet"),
    "eval": Job(200, "faces", "faces", "ageest eval faces.parquet"),
    "eval-kfold": Job(
        200,
        "faces",
        "faces",
        "ageest eval faces.parquet --protocol kfold --freeze trunk --epochs 4 --set views=2",
    ),
    "report": Job(200, "faces", "scored", "ageest report scored.parquet -o report.html"),
    "export": Job(200, "faces", "faces", "ageest export --manifest faces.parquet -o model"),
    "bench": Job(20, "photos", "photos", "ageest bench --seconds 0 photos"),
    "pipe-prepare": Job(
        200,
        "photos",
        "photos",
        "ageest ingest labels.csv | ageest detect-align | ageest make-folds",
    ),
    "pipe-train": Job(
        200,
        "faces",
        "split",
        "ageest train split.parquet --freeze trunk --epochs 4 --set views=1"
        " | ageest eval --model - split.parquet",
    ),
}
# Only by name: it decodes every face into TMPDIR, which takes minutes and 16 GB.
LARGE_NAME = "train-large"
LARGE = Job(250_000, "faces", "many_faces", "ageest train many.parquet --max-steps 2")


@dataclass(frozen=True)
class Inputs:
    """Each method writes one kind of input of this size into the folder."""

    folder: Path
    size: int
    originals: list[Path]

    def photos(self) -> None:
        labels = pl.DataFrame(made_up.labels(self.size, "photos"))
        if not (self.folder / "labels.csv").exists():
            made_up.write_photos(self.originals, [self.folder / path for path in labels["path"]])
            labels.write_csv(self.folder / "labels.csv")

    def faces(self) -> None:
        self._make(
            "faces.parquet", self.photos, "ageest ingest labels.csv | ageest detect-align -o"
        )

    def split(self) -> None:
        command = "ageest make-folds faces.parquet --protocol holdout -o"
        self._make("split.parquet", self.faces, command)

    def scored(self) -> None:
        self._make("scored.parquet", self.faces, "ageest eval faces.parquet --predictions")

    def long_table(self) -> None:
        labels = pl.DataFrame(made_up.labels(self.size, "empty"))
        (self.folder / "empty").mkdir()
        for path in labels["path"]:
            (self.folder / path).touch()  # ingest looks for the photos, and doesn't open them
        labels.write_csv(self.folder / "long.csv")

    def imdb(self) -> None:
        (self.folder / "imdb").mkdir()
        imdb_mat.write_mat(self.folder / "imdb" / "imdb.mat", self.size)

    def video(self) -> None:
        people = [(clips.head_shot(self.originals[0], Estimator.load(threads=1)), 320, 240, 300)]
        frames = (clips.scene((640, 480), people, number) for number in range(self.size))
        clips.write_clip(self.folder / "clip.mp4", frames)

    def many_faces(self) -> None:
        """A few crops over and over, under hashes and fingerprints that tell them all apart."""
        few = Inputs(self.folder, min(self.size, 200), self.originals)
        few.faces()
        crops = with_fingerprints(pl.read_parquet(self.folder / "faces.parquet"))
        rows = crops[np.arange(self.size) % len(crops)]
        labels = pl.DataFrame(made_up.labels(self.size, "photos"))
        random = np.random.default_rng(0)
        marks = [old[:1] + random.bytes(SIDE * SIDE) for old in rows["fingerprint"]]
        rows.with_columns(
            labels["path"],
            labels["subject"],
            photo_hash=labels["path"],
            fingerprint=pl.Series(marks),
        ).write_parquet(self.folder / "many.parquet", row_group_size=1024)

    def _make(self, name: str, prepare: Callable[[], None], command: str) -> None:
        if not (self.folder / name).exists():
            prepare()
            measure(f"{command} {name}", self.folder)


def anonymous_megabytes(root: int) -> float:
    """Of a process and its descendants. Pages that forked workers share count in each."""
    children, kilobytes = defaultdict(list), {}
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):  # it has just ended
            if found := re.search(rb"PPid:\s*(\d+).*RssAnon:\s*(\d+)", status.read_bytes(), re.S):
                children[int(found[1])].append(int(status.parent.name))
                kilobytes[int(status.parent.name)] = int(found[2])
    family = [root]
    for process in family:
        family += children[process]
    return sum(kilobytes.get(process, 0) for process in family) * 1024 / 1e6


def measure(command: str, folder: Path) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    log, peak = folder / "log.txt", 0.0
    shell = ["bash", "-o", "pipefail", "-c", f"({command}) > output 2> {log.name}"]
    start = time.perf_counter()
    with subprocess.Popen(shell, cwd=folder, env=ENVIRONMENT, stdin=subprocess.DEVNULL) as job:
        while job.poll() is None:
            peak = max(peak, anonymous_megabytes(job.pid))
            time.sleep(SECONDS_BETWEEN_LOOKS)
    seconds = time.perf_counter() - start
    if job.returncode:
        sys.exit(f"{command} failed:\n{log.read_text()}")
    return seconds, peak


def run(job: Job, size: int, scratch: Path, originals: list[Path]) -> tuple[float, float]:
    folder = scratch / str(size)
    folder.mkdir(exist_ok=True)
    getattr(Inputs(folder, size, originals), job.needs)()
    return measure(job.command, folder)


def row_of(name: str, scale: float, scratch: Path, originals: list[Path]) -> list[str]:
    job = JOBS.get(name, LARGE)
    size = max(1, round(job.size * scale))
    seconds, memory = run(job, size, scratch, originals)
    usual = [name, f"{size:,} {job.unit}", f"{seconds:.1f}", f"{memory:,.0f}"]
    if job is LARGE:
        return [*usual, "", "", "", "", "met" if memory <= MOST_MEGABYTES else "missed"]
    more_seconds, more_memory = run(job, GROWTH * size, scratch, originals)
    slower, larger = more_seconds / seconds, more_memory / memory
    met = slower <= MOST_TIME_RATIO and (larger < MOST_MEMORY_RATIO or not job.bounded_memory)
    tenfold = [f"{more_seconds:.1f}", f"{more_memory:,.0f}", f"{slower:.1f}", f"{larger:.2f}"]
    return [*usual, *tenfold, "met" if met else "missed"]


def main() -> None:
    names = [*JOBS, LARGE_NAME]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(names)}; default: all but the last")
    parser.add_argument(
        "--photos", type=Path, help="a folder of portraits; default: the demo photo"
    )
    parser.add_argument("--scale", type=float, default=1, help="of every size; some rows need 0.15")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"there is no row {', '.join(sorted(unknown))}; see --help")
    found = photo_paths([options.photos or demo_photo()], Counter())
    originals = [Path(path) for path in islice(found, 2000)]
    if not (originals and originals[0].exists()):
        parser.error(f"there are no photos in {options.photos}")

    Estimator.load()  # fills the model cache
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.rows or JOBS:
            rows.append(row_of(name, options.scale, Path(scratch), originals))
            print(*rows[-1], sep="  ", file=sys.stderr)
    machine = hardware(None)
    bounded = ", ".join(name for name, job in JOBS.items() if job.bounded_memory)
    notes = [
        f"{machine['cpu']}, {machine['cores']} cores. Photos made from {len(originals):,}.",
        f"Targets: a time ratio of at most {MOST_TIME_RATIO}; a memory ratio under "
        f"{MOST_MEMORY_RATIO} for {bounded}; at most {MOST_MEGABYTES:,} MB for {LARGE_NAME}.",
    ]
    header = ["Job", "Usual size", "Seconds", "MB", "Seconds at 10×", "MB at 10×"]
    header += ["Time ratio", "Memory ratio", "Target"]
    print(Table("Ten times the input", header, rows, notes).markdown())
    sys.exit(any(row[-1] == "missed" for row in rows))


if __name__ == "__main__":
    main()
