"""From a photo to its rows: one for each face, or one that says why there is none."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ageest_cli.errors import PhotoTooLargeError, UnreadablePhotoError
from ageest_cli.faces.decode import Photo, photo_hash, read_photo
from ageest_cli.faces.detect import Detection, Detector
from ageest_cli.faces.search import Search, main_face, whole_picture
from ageest_cli.schema import Status
from ageest_cli.streams import STANDARD_STREAM, seekable_input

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


def photo_rows(
    task: Row, detector: Detector, search: Search, describe: Describe, *, stand_in: bool = False
) -> list[Row]:
    """The rows for `task["path"]`. A task with a `box` is a face that was found before.

    With `stand_in`, the whole picture is described for a `labelled` task that shows no face.
    """
    path, shared = task["path"], {}
    try:
        if path is None:
            raise UnreadablePhotoError("A row has no path; fill it in or drop the row.")
        content = read_photo(seekable_input(STANDARD_STREAM) if path == "-" else Path(path))
        shared["photo_hash"] = photo_hash(content)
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
    if search.detect:
        faces = detector.detect(photo, search.min_face.of(photo))
    else:
        faces = [whole_picture(photo)]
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
