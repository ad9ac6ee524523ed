"""Video files, tracks and live sources."""

import io
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from collections import defaultdict

import av
import numpy as np
import polars as pl
import pytest
from PIL import Image

from ageest_cli import Camera, Estimator, Frame, Tracker, UserError, read_video
from benchmarks.clips import BACKGROUND, head_shot, scene, write_clip

SIZE = (480, 272)
EMPTY = Image.new("RGB", SIZE, BACKGROUND)


@pytest.fixture(scope="module")
def estimator():
    return Estimator.load(threads=1, over=[18])


@pytest.fixture(scope="module")
def head(estimator, demo_photo):
    return head_shot(demo_photo, estimator)


@pytest.fixture(scope="module")
def people(estimator, data):
    names = ("001A29", "002A31", "004A30", "005A45", "008A08", "009A09")
    return [head_shot(next((data / "fgnet").rglob(f"{name}.JPG")), estimator) for name in names]


def alone(head, number, x=160):
    return scene(SIZE, [(head, x, 136, 180)], number)


def rows_of(output):
    return [json.loads(line) for line in output.splitlines()]


def test_people_who_cross_keep_their_tracks(estimator, people):
    def frame(n):
        return scene(
            SIZE, [(people[0], 90 + 5 * n, 110, 140), (people[1], 390 - 5 * n, 160, 140)], n
        )

    views = list(Tracker(estimator).follow(map(frame, range(60))))
    tracks_by_height = defaultdict(set)
    for face in (face for view in views for face in view.faces):
        tracks_by_height[face.box[1] + face.box[3] > 270].add(face.track)
    assert [len(views[n].faces) for n in (0, 30, 59)] == [2, 1, 2]  # one was hidden on the way
    assert sorted(map(sorted, tracks_by_height.values())) == [[0], [1]]


def test_a_new_person_in_the_same_spot_gets_a_new_track(estimator, people):
    frames = [alone(person, 8 * n + k) for n, person in enumerate(people) for k in range(8)]
    views = list(Tracker(estimator).follow(frames))
    assert [views[8 * n + 7].faces[0].track for n in range(len(people))] == list(range(len(people)))
    assert all(face.track == view.number // 8 for view in views for face in view.faces)


def test_an_age_settles_near_that_of_the_stills(estimator, head):
    frames = [alone(head, n, 120 + 2 * n) for n in range(100)]
    faces = [view.faces[0] for view in Tracker(estimator).follow(map(np.asarray, frames))]
    settled = [face.age for face in faces if face.settled]
    assert {face.track for face in faces} == {0}
    assert len(settled) == 71
    assert max(settled) - min(settled) < 1
    stills = [estimator.predict(frame)[0].age for frame in frames[:30:3]]
    assert settled[0] == pytest.approx(np.mean(stills), abs=1.5)
    assert (faces[-1].frames, faces[-1].first_seen, faces[-1].last_seen) == (100, 0, 3.3)
    assert faces[-1].low < faces[-1].age < faces[-1].high
    assert 0.5 < faces[-1].p_over[18] <= 1


# Ages that deviate by 3 years need (3 / 0.35)² = 73.5 frames for a standard error of 0.35.
@pytest.mark.parametrize(("swing", "frames"), [(1, 30), (3, 74), (10, 120)])
def test_a_wavering_age_settles_later(head, monkeypatch, swing, frames):
    estimator, ages = Estimator.load(detect=False), itertools.cycle([30 - swing, 30 + swing])
    _, probabilities = estimator.model.run(np.zeros((1, 128, 128, 3), np.uint8))
    monkeypatch.setattr(estimator.model, "run", lambda _: ([next(ages)], probabilities))
    faces = [view.faces[0] for view in Tracker(estimator).follow([head] * 130)]
    assert [face.settled for face in faces] == [False] * (frames - 1) + [True] * (131 - frames)


def test_a_track_outlasts_a_blink_and_ends_after_a_second(estimator, head):
    tracker, here = Tracker(estimator), alone(head, 0)
    shown = {0: here, 0.1: EMPTY, 0.6: here, 0.7: EMPTY, 1.7: EMPTY, 2: here}
    views = [tracker.update(Frame(n, *each)) for n, each in enumerate(shown.items())]
    assert [[face.track for face in view.faces] for view in views] == [[0], [], [0], [], [], [1]]
    assert [len(view.ended) for view in views] == [0, 0, 0, 0, 1, 0]
    assert (views[4].ended[0].frames, views[4].ended[0].last_seen) == (2, 0.6)
    assert [face.track for face in tracker.finish()] == [1]
    assert not tracker.finish()


def test_only_the_largest_face_is_reported_if_asked(head):
    tracker = Tracker(Estimator.load(faces="largest", threads=1))
    frames = (scene(SIZE, [(head, 140, 136, 220), (head, 380, 136, 110)], n) for n in range(8))
    assert [[face.box[0] < 140 for face in view.faces] for view in tracker.follow(frames)] == [
        [True]
    ] * 8
    assert len(tracker.finish()) == 1


def test_the_whole_frame_is_searched_only_now_and_then(estimator, head, monkeypatch):
    searches, detect = [], estimator.detector.detect
    monkeypatch.setattr(
        estimator.detector, "detect", lambda *a, **k: searches.append(1) or detect(*a, **k)
    )
    views = list(Tracker(estimator).follow(alone(head, n) for n in range(30)))
    assert all(view.faces for view in views)
    assert len(searches) == 4


def test_ended_tracks_leave_nothing_behind(estimator, head):
    tracker, here = Tracker(estimator), alone(head, 0).crop((60, 36, 260, 236))
    frames = (Frame(n, 2.0 * n, EMPTY.resize((8, 8)) if n % 2 else here) for n in itertools.count())

    def memory_after(count):
        views = tracker.follow(itertools.islice(frames, count))
        assert sum(len(view.ended) for view in views) == count // 2
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = memory_after(20), memory_after(100)
    finally:
        tracemalloc.stop()
    assert after - before < 100_000  # fifty tracks would hold over 200,000 bytes


@pytest.mark.parametrize(
    "stored", [{"rotation": 90}, {"rotation": -90}, {"rotation": 180}, {"pixel_aspect": 2}]
)
def test_frames_are_as_a_player_shows_them(head, tmp_path, stored):
    shown = alone(head, 0)
    (frame,) = read_video(write_clip(tmp_path / "clip.mp4", [shown], **stored))
    assert frame.image.size == SIZE
    assert abs(np.asarray(frame.image, float) - np.asarray(shown)).mean() < 4


def test_predict_on_videos_among_photos(ageest, head, demo_photo, tmp_path):
    times = [0, 33, 66, 500, 533, 1700, 1733, 1800]
    frames = [alone(head, n) for n in range(4)] + [EMPTY] * 4
    phone = write_clip(tmp_path / "[é] a.mov", frames, milliseconds=times, rotation=-90)
    phone = phone.rename(phone.with_suffix(""))
    result = ageest("predict", phone, demo_photo, "--over", 18)
    *rows, photo = rows_of(result.stdout)
    assert [row["time"] for row in rows] == [each / 1000 for each in times]
    assert [row["frame"] for row in rows] == list(range(8))
    assert [(row["status"], row["track"]) for row in rows[3:5]] == [("ok", 0), ("no_face", None)]
    x1, y1, x2, y2 = rows[0]["box"]
    assert (x1 + x2, y1 + y2) == pytest.approx((320, 272), abs=30)
    assert (photo["path"], photo["status"], photo["frame"]) == (str(demo_photo), "ok", None)
    assert f"Track 0 of {phone}: age {rows[3]['predicted_age']:.1f}" in result.stderr

    summary = tmp_path / "tracks.parquet"
    ageest("predict", "--per-track", "--over", 18, "-o", summary, stdin=phone.read_bytes())
    (track,) = pl.read_parquet(summary).to_dicts()
    assert (track["first_seen"], track["last_seen"], track["frames"]) == (0, 0.5, 4)
    assert track["predicted_age"] == rows[3]["predicted_age"]
    assert track["p_over_18"] == rows[3]["p_over_18"]


def test_tags_in_another_encoding_do_no_harm(tmp_path):
    clip = write_clip(tmp_path / "a.mkv", [Image.new("RGB", (16, 16))] * 3)
    tagged = clip.read_bytes().replace(b"Lavf", b"M\xf1oz")
    assert tagged != clip.read_bytes()
    clip.write_bytes(tagged)
    assert [frame.number for frame in read_video(clip)] == [0, 1, 2]


def test_bad_videos_become_rows_and_keep_what_was_read(ageest, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(120, 16, 16, 3), dtype=np.uint8)
    whole = write_clip(tmp_path / "whole.mkv", map(Image.fromarray, noise)).read_bytes()
    (tmp_path / "cut.mkv").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.mp4").write_text("not a video")
    (tmp_path / "empty.mov").touch()
    names = ["cut.mkv", "text.mp4", "empty.mov", "missing.mp4", "whole.mkv"]
    result = ageest("predict", *names, "--format", "csv", cwd=tmp_path, code=1)
    rows = pl.read_csv(result.stdout, infer_schema=False)
    failed = rows.filter(status="unreadable")
    assert failed["path"].to_list() == [str(tmp_path / name) for name in names[:4]]
    assert "cut off" in failed["error"][0]
    assert "check the path" in failed["error"][3]
    assert 20 < len(rows.filter(path=str(tmp_path / "cut.mkv"))) < 100
    assert len(rows.filter(path=str(tmp_path / "whole.mkv"))) == 120


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["a.mp4", "--shard", "0/2"], 2, "run it apart"),
        (["a.jpg", "--per-track"], 2, "is for video"),
        (["a.jpg", "--camera-rate", "5"], 2, "need --camera"),
        (["--camera", "-", "--camera-size", "big"], 2, "1280x720"),
        (["--camera", "missing"], 1, "no camera at"),
    ],
)
def test_options_that_make_no_sense(ageest, tmp_path, arguments, code, message):
    assert message in ageest("predict", *arguments, code=code, cwd=tmp_path).stderr


def live_stream(images):
    """YUV4MPEG, whose frames need no look ahead: its header, and the bytes of each frame."""
    header = b"YUV4MPEG2 W%d H%d F30:1 C420jpeg\n" % SIZE
    planes = (av.VideoFrame.from_image(image).to_ndarray(format="yuv420p") for image in images)
    return header, [b"FRAME\n" + each.tobytes() for each in planes]


def test_a_slow_reader_gets_the_newest_frame(tmp_path):
    header, frames = live_stream([EMPTY])
    os.mkfifo(tmp_path / "pipe")
    first_taken = threading.Event()

    def send():
        with (tmp_path / "pipe").open("wb") as pipe:
            pipe.writelines([header, *frames * 10])
            pipe.flush()
            first_taken.wait(60)
            pipe.writelines(frames * 40)

    threading.Thread(target=send, daemon=True).start()
    camera = Camera(tmp_path / "pipe", timeout=60)
    frames_seen = iter(camera)
    first = next(frames_seen).number
    first_taken.set()
    deadline = time.monotonic() + 60
    while camera.dropped < 48 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert first < 10
    assert next(frames_seen).number == 49
    with pytest.raises(UserError, match="has stopped sending"):
        next(frames_seen)


@pytest.mark.parametrize(
    ("ending", "code", "message"),
    [("stall", 1, "sent no frame"), ("unplug", 1, "stopped sending"), ("interrupt", 0, "Track 0")],
)
def test_a_live_run_flushes_each_frame_and_says_how_it_ended(head, ending, code, message):
    header, (empty, here) = live_stream([EMPTY, alone(head, 0)])
    command = [sys.executable, "-m", "ageest_cli", "predict", "--camera", "-"]
    command += ["--camera-timeout", "2" if ending == "stall" else "60"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    with subprocess.Popen(command, **pipes, bufsize=0, env=buffered) as run:
        lines = io.BufferedReader(run.stdout)

        def answer(frames):
            """The row for the last of these frames, which must come before any more are sent."""
            run.stdin.write(frames)
            return json.loads(lines.readline())

        row = answer(header + empty * 10)
        while row["frame"] < 9:
            row = answer(b"")
        assert (row["status"], row["faces_in_photo"]) == ("no_face", 0)
        while (row := answer(here))["status"] != "ok":
            assert row["frame"] < 100
            time.sleep(1 / 30)
        assert row["track"] == 0
        if ending == "unplug":
            run.stdin.close()
        elif ending == "interrupt":
            run.send_signal(signal.SIGINT)
        assert run.wait(60) == code
        assert [row["status"] for row in rows_of(lines.read())] == ["unreadable"] * code
        assert message in run.stderr.read().decode()
