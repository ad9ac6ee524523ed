"""Following faces from frame to frame, with an age for each that settles as frames add up."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ImageFilter

from ageest_cli.errors import UsageError
from ageest_cli.faces.align import face_square, frame_matrix
from ageest_cli.faces.decode import Photo, PhotoSource
from ageest_cli.faces.detect import Detection
from ageest_cli.faces.search import main_face
from ageest_cli.inference.estimator import Estimator, Face
from ageest_cli.inference.rows import Row
from ageest_cli.schema import Framing

SEARCH_SECONDS = 0.25  # between searches of the whole frame
LINGER_SECONDS = 1.0  # how long a track waits for its face to come back

# A settled track is estimated only at each search.
_FEWEST_TO_SETTLE, _MOST_TO_SETTLE = 30, 120  # estimates
_STEADY = 0.35  # years: the standard error of their mean
_YOUNG_FRAMES = 5
_SURE = 0.99
# Correlations of looks: two people's is typically 0.2, and one's in successive frames over 0.9.
_SAME_LOOK, _OTHER_LOOK = 0.7, 0.4
_LOOK_FRAMING, _LOOK_SIZE = Framing("landmarks", 3.2), 16
_LOOK_MEMORY = 0.8
_SIDES_A_SECOND = 8  # the fastest that a face is taken to move


class Frame(NamedTuple):
    """A picture of a stream, with its place in it. `time` is in seconds."""

    number: int
    time: float
    image: PhotoSource


@dataclass(frozen=True)
class TrackedFace(Face):
    """A face where it was last seen, with the age from all the `frames` of its track so far."""

    track: int
    settled: bool
    frames: int
    first_seen: float
    last_seen: float
    columns: Row = field(repr=False)  # the estimate, under the names of `predict`'s columns


@dataclass(frozen=True)
class View:
    """Who is in a frame, largest first, and the tracks that were given up at it."""

    number: int
    time: float
    faces: list[TrackedFace]
    ended: list[TrackedFace]


class Tracker:
    """The people in one stream of frames. It keeps nothing of a track that has ended."""

    def __init__(self, estimator: Estimator, rate: float = 30) -> None:
        """`rate` is the frames a second of pictures that come without a time."""
        if not rate > 0:
            raise UsageError(f"rate can't be {rate}; give frames a second, such as 30.")
        self._estimator, self._rate = estimator, rate
        self._tracks: list[_Track] = []
        self._in_view: list[Detection] = []
        self._track_numbers, self._frame_numbers = itertools.count(), itertools.count()
        self._searched = -np.inf

    def follow(self, frames: Iterable[Frame | PhotoSource]) -> Iterator[View]:
        return map(self.update, frames)

    def update(self, frame: Frame | PhotoSource) -> View:
        """Take the next frame: a `Frame`, a PIL image or an RGB array."""
        number = next(self._frame_numbers)
        if not isinstance(frame, Frame):
            frame = Frame(number, number / self._rate, frame)
        photo, time = Photo.open(frame.image), frame.time
        faces = self._in_view = self._find(photo, time)
        tracks = self._assign(faces, [_look(photo, face) for face in faces], time)
        tracks = [track for track in tracks if track.number is not None]
        searched = self._searched == time
        self._estimate(photo, [track for track in tracks if searched or not track.settled])
        if tracks and self._estimator.search.faces == "largest":
            tracks = [tracks[main_face(photo, [track.face for track in tracks])[0]]]
        for track in tracks:
            track.reported = True
        gone = [track for track in self._tracks if abs(time - track.last_seen) > LINGER_SECONDS]
        self._tracks = [track for track in self._tracks if track not in gone]
        return View(frame.number, time, self._described(tracks), self._described(gone))

    def finish(self) -> list[TrackedFace]:
        """End the tracks that are still open."""
        ended, self._tracks, self._in_view = self._described(self._tracks), [], []
        self._searched = -np.inf
        return ended

    def _find(self, photo: Photo, time: float) -> list[Detection]:
        detector, search = self._estimator.detector, self._estimator.search
        if not search.detect:
            self._searched = time
            return search.find(photo, detector)
        faces = _distinct(filter(None, detector.refine(photo, self._in_view)))
        if len(faces) < len(self._in_view) or abs(time - self._searched) >= SEARCH_SECONDS:
            self._searched = time
            found = detector.detect(photo, search.min_face.of(photo), turns=False)
            faces = _distinct([*faces, *found])
        return sorted(faces, key=lambda face: -_place(face)[1])

    def _assign(
        self, faces: list[Detection], looks: list[NDArray[np.float32]], time: float
    ) -> list["_Track"]:
        """Each face's track: the one nearby that looks most like it, or else a new one."""
        candidates = [
            (track.frames < _YOUNG_FRAMES, -likeness, index, track)
            for index, (face, look) in enumerate(zip(faces, looks, strict=True))
            for track in self._tracks
            if track.can_reach(face, time) and (likeness := track.likeness(look)) > _OTHER_LOOK
        ]
        # Young tracks choose last, so that one born of a moment's occlusion gives its face back.
        chosen: dict[int, _Track] = {}
        for _, unlikeness, index, track in sorted(candidates, key=lambda each: each[:2]):
            if -unlikeness >= _SAME_LOOK and index not in chosen and track not in chosen.values():
                chosen[index] = track
        familiar = {index for *_, index, track in candidates if track not in chosen.values()}
        for index, (face, look) in enumerate(zip(faces, looks, strict=True)):
            if index in chosen:
                chosen[index].see(face, look, time)
            else:
                chosen[index] = _Track(face, look, time)
                self._tracks.append(chosen[index])
            # A doubtful face, or what may be a known one half hidden, must last before it counts.
            track, is_clear = (
                chosen[index],
                (face.confidence or 1) >= _SURE and index not in familiar,
            )
            if track.number is None and (is_clear or track.frames >= _YOUNG_FRAMES):
                track.number = next(self._track_numbers)
        return [chosen[index] for index in range(len(faces))]

    def _estimate(self, photo: Photo, tracks: list["_Track"]) -> None:
        if not tracks:
            return
        estimator = self._estimator
        outputs = estimator.model.run(estimator.align(photo, [track.face for track in tracks]))
        for track, age, probabilities in zip(tracks, *outputs, strict=True):
            track.add(age, probabilities)
        means = np.array([track.mean for track in tracks])
        for track, row in zip(tracks, estimator.rows(means[:, 0], means[:, 1:]), strict=True):
            track.columns = row

    def _described(self, tracks: list["_Track"]) -> list[TrackedFace]:
        return [
            TrackedFace(
                **vars(self._estimator.face(track.face, track.columns)),
                track=track.number,
                settled=track.settled,
                frames=track.frames,
                first_seen=track.first_seen,
                last_seen=track.last_seen,
                columns=track.columns,
            )
            for track in tracks
            if track.reported and track.number is not None
        ]


class _Track:
    def __init__(self, face: Detection, look: NDArray[np.float32], time: float) -> None:
        self.number: int | None = None
        self.face, self.frames, self.reported = face, 1, False
        self.first_seen = self.last_seen = time
        self.columns: Row = {}
        self.mean = np.zeros(1)  # of the age, followed by the probability of each year
        self._last_look = self._usual_look = look
        self.settled = False
        self._estimates, self._weight, self._mean_square = 0, 0.0, 0.0

    def can_reach(self, face: Detection, time: float) -> bool:
        (before, side), (now, _) = _place(self.face), _place(face)
        return abs(now - before) <= side * (1 + _SIDES_A_SECOND * abs(time - self.last_seen))

    def likeness(self, look: NDArray[np.float32]) -> float:
        return float(max(look @ self._last_look, look @ self._usual_look))

    def see(self, face: Detection, look: NDArray[np.float32], time: float) -> None:
        self.face, self.last_seen, self._last_look = face, time, look
        self._usual_look = _unit(_LOOK_MEMORY * self._usual_look + (1 - _LOOK_MEMORY) * look)
        self.frames += 1

    def add(self, age: float, probabilities: NDArray[np.float32]) -> None:
        """A frame counts by the face's area, so that near views outweigh the first far ones."""
        weight = _place(self.face)[1] ** 2
        self._estimates += 1
        self._weight += weight
        share = weight / self._weight
        self.mean = self.mean + (np.append(age, probabilities) - self.mean) * share
        self._mean_square += (float(age) ** 2 - self._mean_square) * share
        needed = (self._mean_square - float(self.mean[0]) ** 2) / _STEADY**2
        self.settled |= self._estimates >= min(max(needed, _FEWEST_TO_SETTLE), _MOST_TO_SETTLE)


def _place(face: Detection) -> tuple[complex, float]:
    """The box's centre and side."""
    return face_square(Framing("box", 1), face.box, None)[:2]


def _distinct(faces: Iterable[Detection]) -> list[Detection]:
    """The faces, less those that repeat an earlier one."""
    kept: list[tuple[Detection, complex, float]] = []
    for face in faces:
        centre, side = _place(face)
        if all(abs(centre - other) > 0.4 * max(side, its_side) for _, other, its_side in kept):
            kept.append((face, centre, side))
    return [face for face, *_ in kept]


def _look(photo: Photo, face: Detection) -> NDArray[np.float32]:
    """A tiny aligned picture without its broad shading, which all faces and lamps share."""
    matrix = frame_matrix(_LOOK_FRAMING, _LOOK_SIZE, face.box, face.landmarks)
    picture = photo.cut(matrix, _LOOK_SIZE)
    detail = np.asarray(picture, np.float32) - np.asarray(picture.filter(ImageFilter.BoxBlur(3)))
    return _unit(detail.ravel() + 1e-3)  # so that a blank picture is like itself


def _unit(vector: NDArray[np.floating]) -> NDArray[np.float32]:
    return (vector / np.linalg.norm(vector)).astype(np.float32)
