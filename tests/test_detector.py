"""Both detectors, held to facenet-pytorch's own nets and `detect`, and to FG-NET's landmarks."""

import itertools
import json
import random
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import facenet_pytorch
import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from ageest_cli.errors import UsageError
from ageest_cli.faces.decode import Photo
from ageest_cli.faces.detect import Detection
from ageest_cli.faces.one_pass import LARGEST_FOUND, _distinct, _tiles
from ageest_cli.faces.pyramid import _pack, _spans
from ageest_cli.faces.search import DETECTORS, MinFace, Search, main_face
from ageest_cli.faces.windows import Window
from ageest_cli.runtime.detector_nets import detector_graph
from ageest_cli.runtime.session import open_session


@pytest.fixture(scope="module", params=DETECTORS)
def detector(request):
    return Search(detector=request.param).load_detector()


@pytest.fixture(scope="module", autouse=True)
def one_torch_thread():
    """facenet-pytorch's thousands of tiny operations crawl on several threads of a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def overlap(first, second):
    shared = np.prod(
        (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0)
    )
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second))
    return shared / (areas - shared)


def mosaic(paths, chance):
    """Rows of ever smaller portraits."""
    sheet, top = Image.new("RGB", (840, 780)), 0
    for side in (420, 168, 105, 84):
        for left in range(0, sheet.width, side):
            sheet.paste(ImageOps.fit(Image.open(chance.choice(paths)), (side, side)), (left, top))
        top += side
    return sheet


def check_against_facenet(detector, pictures):
    reference = facenet_pytorch.MTCNN(min_face_size=40)
    expected, extra, errors = 0, 0, []
    for picture in pictures:
        ours = detector.detect(Photo.open(picture), 40)
        boxes, chances, points = reference.detect(picture, landmarks=True)
        extra += sum(all(overlap(face.box, box) < 0.5 for box in boxes) for face in ours)
        for box, marks in zip(boxes[chances > 0.9], points[chances > 0.9], strict=True):
            expected += 1
            twin = max(ours, key=lambda face: overlap(face.box, box))
            if overlap(twin.box, box) > 0.5:
                apart = np.reshape(twin.landmarks, (5, 2)) - marks.astype(float)
                errors.append(np.linalg.norm(apart, axis=1).mean() / (box[3] - box[1]))
    assert len(errors) >= 0.97 * expected > 0
    assert extra <= 0.03 * expected
    assert np.median(errors) < 0.03


@pytest.mark.parametrize(
    ("name", "size"), [("pnet", (37, 52)), ("rnet", (24, 24)), ("onet", (48, 48))]
)
def test_each_graph_computes_what_the_original_net_does(demo_photo, name, size):
    picture = Image.open(demo_photo).crop((140, 95, 385, 340)).resize(size)
    noise = np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype="u1")
    pixels = np.stack([picture, noise])
    (found,) = open_session(detector_graph(name), name).run(["found"], {"pixels": pixels})
    with torch.no_grad():
        net = getattr(facenet_pytorch.MTCNN(), name)
        *offsets, classes = net((torch.tensor(pixels).permute(0, 3, 1, 2) - 127.5) / 128)
    logits = classes[:, 1:].log() - classes[:, :1].log()
    assert found == pytest.approx(torch.cat([logits, *offsets], 1).numpy(), abs=1e-3)


def test_a_detector_agrees_with_facenet_on_the_demo_photo(detector, demo_photo):
    pictures = [Image.open(demo_photo), mosaic([demo_photo], random.Random(0))]
    check_against_facenet(detector, pictures)


def test_a_detector_agrees_with_facenet_on_collages_of_real_photos(detector, data):
    paths, chance = sorted(data.glob("fgnet/images/*")), random.Random(0)
    check_against_facenet(detector, [mosaic(paths, chance) for _ in range(5)])


def test_fgnet_faces_are_found_and_their_eyes_placed(fgnet, data):
    found = pl.read_parquet(fgnet).filter(pl.col("landmarks").is_not_null())
    errors = []
    for path, landmarks in found.select("path", "landmarks").iter_rows():
        points = data / "fgnet" / "points" / f"{Path(path).stem.lower()}.pts"
        eyes = np.loadtxt(points, skiprows=3, max_rows=68)[[31, 36]]
        apart = np.linalg.norm(np.reshape(landmarks[:4], (2, 2)) - eyes, axis=1)
        errors.append(apart.mean() / np.linalg.norm(eyes[0] - eyes[1]))
    assert len(found) >= 995
    assert np.median(errors) <= 0.05


def test_a_quarter_of_the_side_still_finds_nearly_all_of_fgnet(detector, data):
    photos = map(Photo.open, data.glob("fgnet/images/*"))
    found = [bool(detector.detect(photo, MinFace.parse("25%").of(photo))) for photo in photos]
    assert np.mean(found) >= 0.995


def test_refine_follows_a_face_and_notices_when_it_has_gone(detector, demo_photo):
    pixels = np.asarray(Image.open(demo_photo))
    (face,) = detector.detect(Photo.open(pixels), 40)
    (moved,) = detector.refine(Photo.open(np.roll(pixels, (20, 30), (0, 1))), [face])
    assert moved.landmarks == pytest.approx(np.add(face.landmarks, [30, 20] * 5), abs=6)
    assert detector.refine(Photo.open(np.zeros_like(pixels)), [face]) == [None]


@given(st.integers(8, 3000), st.integers(8, 3000))
def test_packed_levels_keep_apart_and_within_the_canvas(width, height):
    sizes = [(round(width * 0.6**n), round(height * 0.6**n)) for n in range(9)]
    sizes = [size for size in sizes if min(size) >= 8]
    corners, (right, bottom) = _pack(sizes)
    boxes = [np.array([x, y, x + w, y + h]) for (x, y), (w, h) in zip(corners, sizes, strict=True)]
    assert all(box[2] <= right and box[3] <= bottom for box in boxes)
    assert all(overlap(*pair) == 0 for pair in itertools.combinations(boxes, 2))


@given(st.integers(6, 3000))
def test_tiles_hold_every_cell_once(half_length):
    pixels = range(2 * half_length)
    cells = [start for span in _spans(len(pixels)) for start in pixels[span][:-11:2]]
    assert cells == list(pixels[:-11:2])


@given(st.integers(40, 9000), st.integers(40, 9000), st.integers(12, 40), st.data())
def test_the_finder_is_shown_every_face_whole_and_at_a_size_that_it_knows(wide, high, least, data):
    side = data.draw(st.integers(least, min(wide, high)))
    left, top = (data.draw(st.integers(0, length - side)) for length in (wide, high))
    assert any(
        12 <= side / step + 1e-9 <= LARGEST_FOUND + 1e-6
        and 0 <= left - corner.real <= width * step - side + 1e-6
        and 0 <= top - corner.imag <= height * step - side + 1e-6
        for corner, step, (width, height) in _tiles(SimpleNamespace(width=wide, height=high), least)
    )


def test_a_large_window_hides_its_repeats_and_not_a_small_neighbour():
    large, repeat, small = Window(0, 130, 130, 1), Window(20, 120, 120, 1), Window(15, 50, 50, 1)
    assert _distinct([large, repeat, small]) == [large, small]


@pytest.mark.parametrize("degrees", [45, 90, 135, 180, 300])
def test_a_face_turned_any_way_is_found_and_levelled(demo_photo, degrees):
    turned = Image.open(demo_photo).rotate(-degrees, expand=True)
    (face,) = Search(detector="fast").load_detector().detect(Photo.open(turned), 40)
    left_x, left_y, right_x, right_y = face.landmarks[:4]
    tilt = np.angle(complex(right_x - left_x, right_y - left_y), deg=True) % 360
    assert tilt == pytest.approx(degrees, abs=8)


def test_the_option_chooses_the_detector(ageest, demo_photo):
    for name in DETECTORS:
        (face,) = Search(detector=name).load_detector().detect(Photo.open(demo_photo), 40)
        row = json.loads(ageest("predict", "--detector", name, demo_photo).stdout)
        assert (tuple(row["box"]), row["confidence"]) == (face.box, face.confidence)


def test_the_detectors_training_runs_from_scenes_to_nets_that_load(demo_photo, ageest, tmp_path):
    def run(module, *arguments):
        command = [sys.executable, "-m", f"model.detector.{module}", *map(str, arguments)]
        subprocess.run(command, check=True, cwd=Path(__file__).parent.parent)

    ageest("detect-align", demo_photo, "--size", 256, "-o", tmp_path / "faces.parquet")
    run("scenes", "portraits", tmp_path / "scenes.parquet", tmp_path / "faces.parquet")
    ((numbers,),) = pl.read_parquet(tmp_path / "scenes.parquet", columns=["faces"]).rows()
    assert numbers[6] == pytest.approx(numbers[8], abs=0.1)  # a crop's eyes are level
    run("train", tmp_path, tmp_path / "scenes.parquet", "--steps", 3, "--batch-size", 4)
    assert detector_graph("finder", tmp_path) != detector_graph("finder")
    trained = Search(detector="fast").load_detector(tmp_path)
    assert trained.detect(Photo.open(Image.new("L", (99, 99))), 40) == []


@pytest.mark.parametrize(
    ("text", "shorter_side", "pixels"),
    [(None, 500, 40), (None, 3000, 75), ("60", 3000, 60), ("60px", 99, 60), (" 25 %", 400, 100)],
)
def test_min_face(text, shorter_side, pixels):
    assert MinFace.parse(text).of(Photo.open(Image.new("L", (4000, shorter_side)))) == pixels


@pytest.mark.parametrize("text", ["0.25", "0%", "101%", "-40", "nan", "inf", "big", ""])
def test_min_face_refuses(text):
    with pytest.raises(UsageError, match="such as 25%"):
        MinFace.parse(text)


def test_the_main_face_is_the_largest_and_most_central():
    def pick(*squares):
        faces = [Detection((x - r, 300 - r, x + r, 300 + r), None, 1.0) for x, r in squares]
        return main_face(Photo.open(Image.new("L", (1000, 600))), faces)

    assert pick((500, 30), (200, 100)) == (1, False)
    assert pick((100, 55), (500, 50)) == (1, False)
    assert pick((300, 50), (700, 52)) == (1, True)
