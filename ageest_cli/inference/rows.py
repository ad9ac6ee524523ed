"""From a photo to its rows: one for each face, or one that says why there is none."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ageest_cli.errors import PhotoTooLargeError, UnreadablePhotoError, UserError
from ageest_cli.faces.decode import Photo, photo_hash, read_photo
from ageest_cli.faces.detect import Detection, Detector
from ageest_cli.faces.search import Search, main_face, whole_picture
from ageest_cli.inference.parallel import map_chunks
from ageest_cli.inference.sources import readable
from ageest_cli.schema import Status

Row = dict[str, Any]
# Further columns for each of a photo's faces, such as its crop or its age.
Describe = Callable[[Photo, list[Detection]], list[Row]]
# Takes rows that name photos, and gives the rows of each photo in the same order.
Work = Callable[[Iterable[Row]], Iterator[list[Row]]]

FACE_COLUMNS = (
    "photo_hash",
    "status",
    "error",
    "face",
    "faces_in_photo",
    "box",
    "landmarks",
    "confidence",
)
FAILED = (Status.UNREADABLE, Status.TOO_LARGE)


def on_cores(
    rows_of: Callable[[Row], list[Row]],
    workers: int,
    *,
    fork: bool = True,
    complete: Callable[[list[list[Row]]], None] | None = None,
) -> Work:
    """`rows_of` as work in parallel. An empty task only holds a place, and gives no rows.

    `complete` then amends the rows of a few photos together.
    """
    # Pillow warns of large photos and of odd metadata, and a row's status says all that matters.
    warnings.filterwarnings("ignore", module="PIL")

    def run(tasks: list[Row]) -> list[list[Row]]:
        results = [rows_of(task) if task else [] for task in tasks]
        if complete:
            complete(results)
        return results

    return partial(map_chunks, run, workers=workers, fork=fork)


def while_storage_lasts(results: Iterable[list[Row]]) -> Iterator[list[Row]]:
    """Pass results on, but stop rather than call all the rest unreadable when a disk has gone."""
    last_read = None
    for rows in results:
        if rows[0]["status"] != Status.UNREADABLE:
            last_read = rows[0]["path"] if rows[0].get("from_photo") else last_read
        elif last_read and not _has_entries(Path(last_read).parent):
            raise UserError(
                f"{Path(last_read).parent} has gone away; bring its disk or share back, "
                "and run the command again with --resume."
            )
        yield rows


def _has_entries(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    except OSError:
        return False


def is_settled(task: Row) -> bool:
    """Whether `detect-align` has already looked at this manifest row's photo."""
    return bool(task.get("crop")) or (task.get("status") == Status.NO_FACE and not task["labelled"])


def photo_rows(
    task: Row, detector: Detector, search: Search, describe: Describe, *, stand_in: bool = False
) -> list[Row]:
    """The rows for `task["path"]`. A task with a `box` is a face that was found before.

    With `stand_in`, the whole picture is described for a `labelled` task that shows no face.
    """
    path = task["path"]
    shared = {"path": path}
    try:
        if path is None:
            raise UnreadablePhotoError("A row has no path; fill it in or drop the row.")
        content = read_photo(readable(Path(path)))
        shared |= {"photo_hash": photo_hash(content), "from_photo": True}
        photo = Photo.from_bytes(content, path)
        if photo.pages > 1:
            shared["error"] = f"Only the first of {photo.pages} pages of {path} was read; split it."
        if task.get("box") and task.get("status") in (Status.OK, Status.AMBIGUOUS):
            rows = [
                {name: task.get(name) for name in FACE_COLUMNS}
                | {"photo_hash": shared["photo_hash"]}
            ]
            faces = [Detection(task["box"], task.get("landmarks"), task.get("confidence"))]
        else:
            rows, faces = _find(photo, detector, search, bool(task.get("labelled")), stand_in)
        if faces:
            for row, face, more in zip(rows, faces, describe(photo, faces), strict=True):
                row |= vars(face) | more
    except UnreadablePhotoError as error:
        status = Status.TOO_LARGE if isinstance(error, PhotoTooLargeError) else Status.UNREADABLE
        rows = [{"status": status.value, "error": str(error)}]
    return [shared | row for row in rows]


def _find(
    photo: Photo, detector: Detector, search: Search, labelled: bool, stand_in: bool
) -> tuple[list[Row], list[Detection]]:
    faces = search.find(photo, detector)
    count = len(faces)
    if not faces:
        row = {"status": Status.NO_FACE.value, "faces_in_photo": 0}
        return [row], [whole_picture(photo)] if labelled and stand_in else []
    rows: list[Row] = [
        {"status": Status.OK.value, "face": index, "faces_in_photo": count}
        for index in range(count)
    ]
    if (search.faces or ("largest" if labelled else "all")) == "all":
        return rows, faces
    index, contested = main_face(photo, faces)
    if contested:
        rows[index] |= {
            "status": Status.AMBIGUOUS.value,
            "error": "Another face is about as large and central; crop the photo to the one meant.",
        }
    return [rows[index]], [faces[index]]
