"""`ageest detect-align`."""

from collections import Counter
from typing import Annotated

import typer

from ageest_cli.cli import options
from ageest_cli.cli.console import note, progress
from ageest_cli.streams import STANDARD_STREAM, check_output


def command(
    sources: options.Photos = None,
    output: options.Output = None,
    faces: options.WhichFaces = None,
    min_face: options.SmallestFace = None,
    no_detect: options.NoDetect = False,
    size: Annotated[int, typer.Option(min=32, max=4096, help="A crop's largest side.")] = 384,
    threads: options.Threads = None,
) -> None:
    """Find faces, level them, and write a manifest that carries their crops.

    Example: ageest ingest FGNET/ | ageest detect-align > fgnet.parquet
    """
    import polars as pl

    from ageest_cli.faces.search import MinFace, Search
    from ageest_cli.inference.sources import is_manifest, photo_paths
    from ageest_cli.manifest.crops import photo_table, with_crops
    from ageest_cli.manifest.read import read_manifests
    from ageest_cli.manifest.write import write_manifest

    sources = sources or [STANDARD_STREAM]
    check_output(output, sources)
    search = Search(faces, MinFace.parse(min_face), not no_detect)
    counts: Counter[str] = Counter()
    table = pl.concat(
        [
            read_manifests([s]) if is_manifest(s) else photo_table(photo_paths([s], Counter()))
            for s in sources
        ],
        how="diagonal_relaxed",
    )

    def supervise(work):
        def run(tasks):
            for index, rows in enumerate(progress(work(tasks), "Photos"), 1):
                counts.update(row["status"] for row in rows)
                yield rows

        return run

    write_manifest(
        with_crops(table, threads=threads, search=search, size=size, supervise=supervise), output
    )
    note(", ".join(f"{count} {status}" for status, count in counts.items()))
