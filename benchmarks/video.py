"""`ageest predict` on 720p video of two people, on one core: its speed, tracks and memory.

A clip of ten seconds, in which both people are replaced halfway, is repeated to `--frames`.
Needs Linux. Exits 1 if a target is missed.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import av

from ageest_cli import Estimator
from ageest_cli.inference.timing import hardware
from ageest_cli.inference.tracking import SEARCH_SECONDS
from benchmarks.clips import RATE, head_shot, scene, write_clip

PEOPLE = ("001A29", "002A31", "004A30", "005A45")
CLIP_FRAMES = 10 * RATE
STAY = CLIP_FRAMES // 2


def make_clip(fgnet: Path, path: Path) -> Path:
    photos = {photo.stem.upper(): photo for photo in fgnet.rglob("*.[jJ][pP][gG]")}
    estimator = Estimator.load(threads=1)
    heads = [head_shot(photos[name], estimator) for name in PEOPLE]

    def frame(number: int):
        left, right = heads[:2] if number < STAY else heads[2:]
        walk = 150 * math.sin(2 * math.pi * number / STAY)
        return scene(
            (1280, 720), [(left, 330 + walk, 340, 320), (right, 950 - walk, 380, 240)], number
        )

    return write_clip(path, map(frame, range(CLIP_FRAMES)))


def repeat(clip: Path, path: Path, times: int) -> Path:
    """The clip over and over, without encoding it again."""
    listing = path.with_suffix(".txt")
    listing.write_text(f"file {clip.name}\n" * times)
    with av.open(str(listing), format="concat") as source, av.open(str(path), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    return path


def resident_mb(process: int) -> float:
    pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgnet", type=Path)
    parser.add_argument("--frames", type=int, default=100_000)
    arguments = parser.parse_args()
    times = max(3, math.ceil(arguments.frames / CLIP_FRAMES))
    memory, ages, owners, faces = [], defaultdict(list), defaultdict(set), 0
    with tempfile.TemporaryDirectory() as folder:
        clip = make_clip(arguments.fgnet, Path(folder, "clip.mp4"))
        video = repeat(clip, Path(folder, "long.ts"), times)
        core = {min(os.sched_getaffinity(0))}
        start = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", "ageest_cli", "predict", video],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, core),
        ) as run:
            for row in map(json.loads, run.stdout):
                if row["status"] != "ok":
                    continue
                faces += 1
                owners[row["track"]].add((row["frame"] // STAY, row["box"][0] > 600))
                if row["settled"]:
                    ages[row["track"]].append(row["predicted_age"])
                if row["frame"] % CLIP_FRAMES == STAY and row["face"] == 0:
                    memory.append(resident_mb(run.pid))
        seconds = time.perf_counter() - start
    if run.returncode:
        sys.exit(f"ageest predict exited with {run.returncode}.")

    frames, stays = times * CLIP_FRAMES, 4 * times
    mixed = sum(len(people) > 1 for people in owners.values())
    drift = max(max(each) - min(each) for each in ages.values())
    missed = 2 * frames - faces  # a newcomer may go unnoticed until the next full search
    early, late = memory[max(1, times // 10)], memory[-1]
    results = [
        (f"Frames a second, start-up included: {frames / seconds:.0f}", frames / seconds >= 100),
        (f"Faces reported: {faces:,} of {2 * frames:,}", missed <= stays * SEARCH_SECONDS * RATE),
        (f"Tracks: {len(owners):,} for {stays:,} appearances", len(owners) == stays),
        (f"Tracks that hold two people: {mixed}", not mixed),
        (f"Widest range of a settled age: {drift:.2f} years", drift < 1),
        (f"Memory early on and at the end: {early:.0f} and {late:.0f} MB", late <= 1.05 * early),
    ]
    print(f"{hardware(None)['cpu']}, one core, {frames:,} frames of 1280x720 H.264")
    for text, met in results:
        print(f"  {text}{'' if met else '  MISSED'}")
    sys.exit(not all(met for _, met in results))


if __name__ == "__main__":
    main()
