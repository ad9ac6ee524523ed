"""`train`, `eval` and `calibrate`, through the real command."""

import io
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image, ImageFilter
from safetensors import safe_open
from safetensors.numpy import load_file

from ageest_cli.errors import UsageError, UserError
from ageest_cli.manifest.read import read_manifests
from ageest_cli.protocols.fingerprints import with_fingerprints
from ageest_cli.runtime.age_model import BUNDLED_MODEL, read_header
from ageest_cli.schema import Header
from ageest_cli.training.job import Job
from ageest_cli.training.recipe import Recipe
from ageest_cli.training.teacher import with_fewer_features
from ageest_cli.training.trainer import train

QUICK = ("--batch-size", 8, "--set", "input_size=64", "--threads", 1)
PEOPLE, PHOTOS_EACH = 8, 6


@pytest.fixture(scope="module")
def people(ageest, tmp_path_factory):
    """Made-up pictures of eight people, whose age shows in their colour, with crops."""
    folder = tmp_path_factory.mktemp("people")
    random, rows = np.random.default_rng(0), []
    for index in range(PEOPLE * PHOTOS_EACH):
        age = int(random.integers(2, 80))
        pattern = random.integers(0, 90, (8, 8, 3)) + np.array([2 * age, 80, 160 - 2 * age])
        picture = Image.fromarray(pattern.astype(np.uint8)).resize((96, 96))
        picture.filter(ImageFilter.GaussianBlur(1)).save(folder / f"{index}.png")
        rows.append({"path": f"{index}.png", "age": age, "subject": f"p{index % PEOPLE}"})
    pl.DataFrame(rows).write_parquet(folder / "labels.parquet")
    manifest = folder / "people.parquet"
    ageest("detect-align", "--no-detect", folder / "labels.parquet", "-o", manifest)
    return manifest


def as_bytes(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


@pytest.fixture(scope="module")
def tuned(ageest, people, tmp_path_factory):
    """The bundled model fine-tuned on all but p0 (test rows, less one), and what `train` said."""
    folder = tmp_path_factory.mktemp("tuned")
    frame = with_fingerprints(pl.read_parquet(people)).with_columns(
        split=pl.when(pl.col("subject") == "p0").then(pl.lit("test")),
        age=pl.when(pl.int_range(pl.len()) != 1).then("age"),
        status=pl.when(pl.int_range(pl.len()) == 2).then(pl.lit("ambiguous")).otherwise("status"),
        method=pl.lit("passport"),
        row_number=1,
    )
    frame = frame.with_columns(split=pl.when(pl.int_range(pl.len()) > 0).then("split"))
    frame.write_parquet(folder / "split.parquet")
    # A test row that was read would stop the run.
    broken = pl.when(pl.col("split") == "test").then(pl.lit(b"no JPEG")).otherwise("crop")
    result = ageest("train", "--epochs", 2, *QUICK, stdin=as_bytes(frame.with_columns(crop=broken)))
    (folder / "model.safetensors").write_bytes(result.stdout)
    return folder / "model.safetensors", folder / "split.parquet", result.stderr


def test_train_fine_tunes_the_bundled_model_and_says_what_it_left_out(tuned):
    model, _, said = tuned
    assert "Left out 1 rows without an age" in said
    assert "Left out 1 rows whose status is ambiguous" in said
    assert "Left out 1 rows that share a person or photo with a test row" in said
    header, parent = read_header(model), read_header(BUNDLED_MODEL)
    assert header.trained_on[:-1] == parent.trained_on
    assert header.trained_on[-1]["faces"] == (PEOPLE - 1) * PHOTOS_EACH - 2
    assert header.calibration == parent.calibration is not None  # too few faces for a new one
    assert [record["epoch"] for record in header.history] == [0, 1, 2]
    assert set(load_file(BUNDLED_MODEL)["seen"]) < set(load_file(model)["seen"])


def test_eval_scores_the_test_rows_with_a_piped_model(ageest, tuned, tmp_path):
    model, manifest, _ = tuned
    options = ("--json", "--over", 18, "--predictions", tmp_path / "p.parquet")
    result = ageest("eval", "--model", "-", manifest, *options, stdin=model.read_bytes())
    scores, rows = json.loads(result.stdout), pl.read_parquet(tmp_path / "p.parquet")
    assert scores["n"] == PHOTOS_EACH - 1
    assert set(rows["method"]) == {"passport"} and "held out by subject" in scores["method"]
    assert set(rows["subject"]) == {"p0"}
    assert {"p_over_18", "predicted_low", "box"} <= set(rows.columns) and "crop" not in rows.columns
    assert scores["mae"] == pytest.approx((rows["age"] - rows["predicted_age"]).abs().mean(), 1e-3)


@pytest.mark.parametrize("protocol", [(), ("--protocol", "kfold")])
def test_eval_refuses_what_the_model_has_seen(ageest, tuned, people, protocol):
    result = ageest("eval", "--model", tuned[0], people, *protocol, code=1)
    assert "aren't held out" in result.stderr and not result.stdout


@pytest.mark.parametrize("freeze", ["trunk", "none"])
def test_a_persons_labels_never_reach_their_own_predictions(ageest, people, tmp_path, freeze):
    def predicted(frame):
        options = ("--epochs", 2, "--set", "views=3", "--set", "keep=best", "--freeze", freeze)
        output = tmp_path / "p.parquet"
        command = ("eval", "--protocol", "lopo", "--predictions", output, *options, *QUICK)
        ageest(*command, stdin=as_bytes(frame))
        return pl.read_parquet(output).select("subject", "^predicted_.*$")

    frame = pl.read_parquet(people).filter(pl.col("subject") < "p4")
    is_changed = pl.col("subject") == "p1"
    relabelled = frame.with_columns(age=pl.when(is_changed).then(95.0).otherwise("age"))
    before, after = predicted(frame), predicted(relabelled)
    assert before.filter(is_changed).equals(after.filter(is_changed))
    assert not before.filter(~is_changed).equals(after.filter(~is_changed))


def test_shards_of_folds_merge_into_the_whole_run(ageest, people, tmp_path):
    options = ("--protocol", "lopo", people, "--epochs", 1, "--set", "views=1", *QUICK)
    result = ageest("eval", *options, "--json", "--predictions", tmp_path / "whole.parquet")
    scores = json.loads(result.stdout)
    assert (scores["n"], scores["folds"]) == (PEOPLE * PHOTOS_EACH, PEOPLE)
    assert "by subject" in scores["method"] and "the trunk frozen" in scores["method"]
    for index in (0, 1):
        ageest("eval", *options, "--shard", f"{index}/2", "--predictions", tmp_path / f"{index}")
    merged = pl.read_parquet(ageest("merge", tmp_path / "1", tmp_path / "0").stdout)
    compared = ["path", "fold", "predicted_age"]
    assert merged[compared].equals(pl.read_parquet(tmp_path / "whole.parquet")[compared])


def kill_once_there_is(path, *arguments):
    process = subprocess.Popen([sys.executable, "-m", "ageest_cli", *map(str, arguments)])
    while not path.exists():
        assert process.poll() is None, "the run ended before it could be killed"
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.wait()


def test_a_killed_run_resumes_to_the_same_checkpoint(ageest, people, tmp_path):
    options = (people, "--epochs", 4, "--freeze", "none", "--set", "keep=last", *QUICK)
    output, state = tmp_path / "m.safetensors", tmp_path / "m.safetensors.state"
    kill_once_there_is(state, "train", *options, "-o", output)
    assert not output.exists()

    assert "--resume" in ageest("train", *options, "-o", output, code=2).stderr
    changed = ageest("train", *options, "--seed", 1, "-o", output, "--resume", code=1)
    assert "other options" in changed.stderr
    assert "Carrying on from step" in ageest("train", *options, "-o", output, "--resume").stderr
    assert not state.exists()
    assert output.read_bytes() == ageest("train", *options).stdout


def test_a_killed_evaluation_resumes_from_its_folds(ageest, people, tmp_path):
    options = ("eval", "--protocol", "lopo", people, "--set", "views=1", "--epochs", 8, *QUICK)
    output = tmp_path / "p.parquet"
    first_fold = tmp_path / "p.parquet.state" / "0.parquet"
    kill_once_there_is(first_fold, *options, "--predictions", output)
    # Marking the finished fold shows that it is reused, not trained again.
    pl.read_parquet(first_fold).with_columns(model=pl.lit("kept")).write_parquet(first_fold)
    ageest(*options, "--predictions", output, "--resume")
    rows = pl.read_parquet(output)
    assert rows["path"].equals(pl.read_parquet(people)["path"])
    assert ((rows["model"] == "kept") == (rows["fold"] == 0)).all()
    assert not first_fold.parent.exists()


def test_two_processes_take_the_steps_of_one(ageest, people, tmp_path):
    # With plain SGD a step is the gradient times the rate. Nothing random is left but the order.
    recipe = tmp_path / "still.toml"
    recipe.write_text(
        'optimiser = "sgd"\nschedule = "step"\nlearning_rate = 1e-3\nmax_steps = 1\nkeep = "last"\n'
        'augmentation = "none"\ndropout = 0\nfreeze = "norms"\ninput_size = 64\nbatch_size = 9\n'
        "validation = 0.35\nweight_decay = 0\nhalf_precision = false\n"
    )
    options = ("train", people, "--recipe", recipe, "--threads", 1, "-o")
    ageest(*options, tmp_path / "one")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--nnodes=1"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, *loopback, "-m", "ageest_cli", *map(str, options), tmp_path / "two"]
    subprocess.run(command, check=True, timeout=300, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"})

    start, one, two = map(load_file, (BUNDLED_MODEL, tmp_path / "one", tmp_path / "two"))
    learned = [name for name in one if name.endswith(("weight", "alpha", "beta"))]
    for name in learned:
        step = np.linalg.norm(one[name] - start[name])
        rounding = 2e-7 * np.linalg.norm(one[name])
        assert np.linalg.norm(two[name] - one[name]) <= 1e-3 * step + rounding, name
    assert all(one[name] != start[name] for name in ("top.head.alpha", "top.head.beta"))
    histories = (read_header(tmp_path / name).history[-1] for name in ("one", "two"))
    assert next(histories) == pytest.approx(next(histories), rel=1e-3)


def test_a_frozen_stem_keeps_its_weights_while_the_rest_learns(people):
    recipe = Recipe(freeze="stem", max_steps=1, batch_size=8, input_size=64, keep="last")
    weights = train(read_manifests([people]), recipe, Job(), None).weights
    start = load_file(BUNDLED_MODEL)
    kept = {
        name.removeprefix("trunk.net.").removesuffix(".weight")
        for name, value in weights.items()
        if name.startswith("trunk") and value.ndim == 4 and np.array_equal(value, start[name])
    }
    # MobileNetV4 reaches stride 16 in the middle of this last block.
    early = {f"blocks.{stage}.{block}.conv" for stage in (0, 1) for block in (0, 1)}
    assert kept == {"conv_stem", *early, "blocks.2.0.dw_start.conv", "blocks.2.0.pw_exp.conv"}


def test_a_stem_that_cannot_be_frozen_is_refused(people):
    recipe = Recipe(init="random", backbone="vit_tiny_patch16_224", freeze="stem", input_size=64)
    with pytest.raises(UsageError, match="no early layers"):
        train(read_manifests([people]), recipe, Job(), None)


def test_a_resaved_copy_of_a_test_photo_is_not_learned_from(ageest, people, demo_photo, tmp_path):
    Image.open(demo_photo).resize((400, 469)).save(tmp_path / "copy.jpg", quality=70)
    twins = {"path": [str(demo_photo), str(tmp_path / "copy.jpg")], "split": ["test", "train"]}
    rows = pl.concat([pl.read_parquet(people), pl.DataFrame(twins | {"age": 77.0})], how="diagonal")
    said = ageest("calibrate", "-o", tmp_path / "model", stdin=as_bytes(rows)).stderr
    assert "Left out 1 rows that share a person or photo with a test row" in said
    assert f"Calibrated on {PEOPLE * PHOTOS_EACH} faces" in said


def test_a_loss_that_turns_nan_stops_the_run(ageest, people, tmp_path):
    options = ("--set", "optimiser=sgd", "--learning-rate", 1e6, "--epochs", 3, *QUICK)
    result = ageest("train", people, *options, "-o", tmp_path / "m", code=1)
    assert "NaN" in result.stderr and not (tmp_path / "m").exists()


def test_distillation_with_a_swapped_head_inherits_what_the_teacher_saw(ageest, tuned, people):
    own = pl.read_parquet(people).filter(pl.col("subject") == "p0").drop("subject")
    options = ("--teacher", tuned[0], "--head", "soft", "--epochs", 1, *QUICK)
    student = tuned[0].with_name("student")
    ageest("train", *options, "--set", "imbalance=prior", "-o", student, stdin=as_bytes(own))
    header = read_header(student)
    assert (header.architecture.head, header.calibration) == ("soft", None)
    assert header.recipe["teacher"] == read_header(tuned[0]).name
    assert set(load_file(tuned[0])["seen"]) < set(load_file(student)["seen"])


def test_rows_without_an_age_learn_from_the_teacher_and_never_validate(ageest, people):
    rows = pl.read_parquet(people).with_columns(age=pl.when(pl.col("subject") < "p4").then("age"))
    options = ("--teacher", "bundled", "--max-steps", 1, "--set", "validation=0.5", *QUICK)
    result = ageest("train", *options, stdin=as_bytes(rows))
    assert "Training on 36 faces, validating on 12." in result.stderr
    assert "without an age" not in result.stderr


def test_calibrate_keeps_the_ages_and_mends_the_coverage(ageest, people, tmp_path):
    model = tmp_path / "m.safetensors"
    ageest("calibrate", people, "-o", model)
    with safe_open(model, "numpy") as new, safe_open(BUNDLED_MODEL, "numpy") as old:
        name = "top.head.output.weight"
        assert np.array_equal(new.get_tensor(name), old.get_tensor(name))
    # These pictures are no faces, so the bundled intervals miss; the new ones must fit them.
    own = as_bytes(pl.read_parquet(people).with_columns(split=pl.lit("validation")))
    scores = json.loads(
        ageest("eval", "--model", model, "--split", "validation", "--json", stdin=own).stdout
    )
    assert scores["coverage"] >= 0.85
    assert "no held-out score" in scores["method"]
    assert "aren't held out" in ageest("eval", "--model", model, people, code=1).stderr


def test_rows_that_the_start_has_seen_never_validate(ageest, tuned):
    model, manifest, _ = tuned
    result = ageest("train", manifest, "--init", model, "--epochs", 0, *QUICK)
    assert "validating on 0" in result.stderr and "has seen" in result.stderr


def test_the_teachers_features_are_reduced_on_training_rows_alone():
    outputs, training = torch.rand(30, 101 + 8), torch.arange(20)
    other = torch.cat([outputs[:20], 5 * outputs[20:]])
    reduced = (with_fewer_features(each, training)[:20] for each in (outputs, other))
    assert torch.equal(*reduced)


def test_a_run_that_failed_before_any_work_does_not_block_the_next(ageest, people, tmp_path):
    command = ("eval", "--protocol", "lopo", people, "--predictions", tmp_path / "p", *QUICK)
    for column in ("sauce", "origin"):
        said = ageest(*command, "--set", f"source_column={column}", code=1).stderr
        assert f"no column {column}" in said


def test_the_output_never_replaces_a_recipes_start(ageest, people, tmp_path):
    (tmp_path / "start").write_bytes(BUNDLED_MODEL.read_bytes())
    (tmp_path / "mine.toml").write_text('init = "start"')
    options = ("--recipe", tmp_path / "mine.toml", "-o", tmp_path / "start")
    assert "also an input" in ageest("train", people, *options, code=2).stderr


@pytest.mark.parametrize(
    ("sound", "damaged"),
    [('"input_size":128', '"input_size":"128"'), ('"span":3.0', '"span":0'), ("0.1,", "7.1,")],
)
def test_a_header_with_a_wrong_value_is_called_damaged(sound, damaged):
    text = read_header(BUNDLED_MODEL).to_json()
    with pytest.raises(UserError, match="damaged header"):
        Header.from_json(text.replace(sound, damaged, 1), "m")


@pytest.mark.parametrize("command", ["train --init -", "calibrate --model -", "eval --model -"])
def test_standard_input_is_not_both_model_and_manifest(ageest, command):
    assert "only once" in ageest(*command.split(), stdin=b"PAR1", code=2).stderr


def test_the_scores_never_replace_the_predictions(ageest, tmp_path):
    options = ("--predictions", "p", "-o", tmp_path / "p")
    assert "of its own" in ageest("eval", *options, cwd=tmp_path, code=2).stderr


def test_an_unset_precision_is_that_of_the_start(people):
    def is_half(half_precision):
        recipe = Recipe(epochs=0, input_size=64, half_precision=half_precision)
        weights = train(read_manifests([people]), recipe, Job(), None).weights
        return weights["top.head.output.weight"].dtype == torch.float16

    assert load_file(BUNDLED_MODEL)["top.head.output.weight"].dtype == np.float16
    assert is_half(None) and not is_half(False)


def test_options_for_training_need_a_protocol(ageest, people):
    assert "--protocol" in ageest("eval", people, "--epochs", 1, code=2).stderr
