"""`predict` as work on a stream of photos and manifest rows."""

from functools import partial
from itertools import chain

import numpy as np

from ageest_cli.faces.align import frame_from_crop
from ageest_cli.faces.decode import Photo
from ageest_cli.faces.detect import Detection
from ageest_cli.inference.estimator import Estimator
from ageest_cli.inference.rows import FACE_COLUMNS, Row, Work, is_settled, on_cores, photo_rows
from ageest_cli.schema import Status


def predict_work(estimator: Estimator, workers: int, *, fork: bool = True) -> Work:
    """With `fork`, the estimator must have been loaded on the CPU, with one thread."""
    framed, estimate = partial(_framed_rows, estimator), partial(_estimate, estimator)
    return on_cores(framed, workers, fork=fork, complete=estimate)


def _estimate(estimator: Estimator, photos: list[list[Row]]) -> None:
    """Replace each `frame` with its ages. Photos in a row find the age net in the CPU's cache."""
    framed = [rows for rows in photos if rows and "frame" in rows[0]]
    # A batch holds one photo's faces, since its size changes the last digits of the ages.
    outputs = [estimator.model.run([row.pop("frame") for row in rows]) for rows in framed]
    if outputs:
        estimates = estimator.rows(*map(np.concatenate, zip(*outputs, strict=True)))
        for row, columns in zip(chain.from_iterable(framed), estimates, strict=True):
            row |= columns


def _framed_rows(estimator: Estimator, task: Row) -> list[Row]:
    """The rows for one photo, or for one manifest row, whose crop is used if it has one."""

    def describe(photo: Photo, faces: list[Detection]) -> list[Row]:
        return [{"frame": frame} for frame in estimator.align(photo, faces)]

    if not is_settled(task):
        return photo_rows(task, estimator.detector, estimator.search, describe)
    row = {name: task[name] for name in ("path", *FACE_COLUMNS)}
    if task["status"] == Status.NO_FACE:  # its crop is only a stand-in for `train` and `eval`
        return [row | {"box": None}]
    net = estimator.model.header.architecture
    frame = frame_from_crop(
        task["crop"],
        task["crop_transform"],
        task["box"],
        task["landmarks"],
        net.framing,
        net.input_size,
    )
    return [row | {"status": task["status"] or Status.OK.value, "frame": frame}]
