"""`predict` as work on a stream of photos and manifest rows."""

from functools import partial

from ageest_cli.faces.align import frame_from_crop
from ageest_cli.faces.decode import Photo
from ageest_cli.faces.detect import Detection
from ageest_cli.inference.estimator import Estimator
from ageest_cli.inference.rows import FACE_COLUMNS, Row, Work, is_settled, on_cores, photo_rows
from ageest_cli.schema import Status


def predict_work(estimator: Estimator, workers: int, *, fork: bool = True) -> Work:
    """With `fork`, the estimator must have been loaded on the CPU, with one thread."""
    return on_cores(partial(predict_rows, estimator), workers, fork=fork)


def predict_rows(estimator: Estimator, task: Row) -> list[Row]:
    """The rows for one photo, or for one manifest row, whose crop is used if it has one."""

    def describe(photo: Photo, faces: list[Detection]) -> list[Row]:
        return estimator.estimate(estimator.align(photo, faces))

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
    return [row | {"status": task["status"] or Status.OK.value} | estimator.estimate([frame])[0]]
