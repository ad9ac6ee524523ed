"""Time `ageest clean-imdbwiki` on a made-up imdb.mat with the real one's size and fields.

Run it as `python benchmarks/imdb_mat.py`, on Linux.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy.io import savemat

ROWS = 460_723
PEOPLE = 20_284


def write_mat(file: Path, rows: int = ROWS) -> None:
    random = np.random.default_rng(0)
    person = random.integers(1, PEOPLE + 1, rows)
    names = np.array([f"Person Number {number}" for number in range(PEOPLE)], object)
    paths = [f"{row % 100:02}/nm{row:07}_rm{row:09}_1970-1-1_2010.jpg" for row in range(rows)]
    fields = {
        "dob": random.integers(690_000, 733_000, rows, np.int32),
        "photo_taken": random.integers(1961, 2016, rows, np.uint16),
        "full_path": np.array(paths, object),
        "gender": random.choice([0, 1, np.nan], rows),
        "name": names[person - 1],
        "face_location": np.fromiter(random.uniform(0, 500, (rows, 4)), object),
        "face_score": np.where(random.random(rows) < 0.14, -np.inf, random.uniform(0, 7, rows)),
        "second_face_score": np.where(random.random(rows) < 0.46, 1.0, np.nan),
        "celeb_names": names,
        "celeb_id": person.astype(np.uint16),
    }
    savemat(file, {"imdb": fields}, do_compression=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Made in another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as maker:
            maker.submit(write_mat, Path(folder, "imdb.mat")).result()
        command = [sys.executable, "-m", "ageest_cli", "clean-imdbwiki", "--keep-missing", folder]
        start = time.perf_counter()
        process = os.posix_spawn(command[0], [*command, "-o", f"{folder}/out.parquet"], os.environ)
        _, status, usage = os.wait4(process, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit("clean-imdbwiki failed")
    print(
        f"{ROWS:,} rows: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MB in the largest process"
    )


if __name__ == "__main__":
    main()
