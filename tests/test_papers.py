"""The two papers: their equations, their nets, their recipes and the make targets."""

import json
import math
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.error import URLError

import numpy as np
import polars as pl
import pytest
import torch
import torchvision
from PIL import Image

from ageest_cli.errors import UserError
from ageest_cli.faces.align import frame_from_crop
from ageest_cli.faces.search import Search
from ageest_cli.manifest.columns import CROP_COLUMNS
from ageest_cli.manifest.crops import with_crops
from ageest_cli.manifest.read import read_manifests
from ageest_cli.models.backbones import find_backbone
from ageest_cli.models.heads import HEADS, build_head
from ageest_cli.models.heads.head import LossSettings
from ageest_cli.training.job import Job
from ageest_cli.training.recipe import parse_setting, read_recipe, recipe_names, resolve
from ageest_cli.training.start import make_start
from ageest_cli.training.trainer import train

ROOT = Path(__file__).parent.parent
PUBLISHED = tomllib.loads((ROOT / "benchmarks" / "published.toml").read_text("utf-8"))
AGES = (1.0, 10.0, 28.0, 50.0, 5.0, 17.0, 40.0, 70.0)  # one in each of Adience's groups
SIDE = 48


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A manifest with crops: eight made-up pictures of four people."""
    folder = tmp_path_factory.mktemp("it's tiny")
    paths = [str(folder / f"{index}.png") for index in range(len(AGES))]
    blots = np.random.default_rng(0).integers(256, size=(len(AGES), 4, 4, 3), dtype=np.uint8)
    for blot, path in zip(blots, paths, strict=True):
        Image.fromarray(blot).resize((96, 96), Image.Resampling.BICUBIC).save(path)
    labels = {"path": paths, "age": AGES, "subject": list("aabbccdd"), "source": "made-up"}
    pl.DataFrame(labels).write_parquet(folder / "labels.parquet")
    table = with_crops(read_manifests([folder / "labels.parquet"]), search=Search(detect=False))
    table.collect().write_parquet(folder / "tiny.parquet")
    return folder / "tiny.parquet"


def test_soft_labels_follow_equation_3():
    head, age = build_head("soft", 4), torch.tensor([30.0])
    closeness = [math.exp(-((30 - year) ** 2)) for year in range(101)]
    target = [value / sum(closeness) for value in closeness]
    assert target[30] == pytest.approx(1 / 1.772637)
    outputs = torch.linspace(-2, 3, 101)[None].requires_grad_()
    head.loss(outputs, age, age, LossSettings()).backward()
    # The gradient of a cross-entropy is the prediction less the target.
    assert (outputs.softmax(1) - outputs.grad)[0].tolist() == pytest.approx(target, abs=1e-6)


@pytest.mark.parametrize("name", ["soft", "hybrid"])
def test_the_estimate_is_the_expectation_of_equation_4(name):
    probabilities = torch.zeros(1, 101)
    probabilities[0, [10, 20, 100]] = torch.tensor([0.5, 0.3, 0.2])
    assert build_head(name, 4).age(probabilities.log()).item() == pytest.approx(5 + 6 + 20)


def test_the_hybrid_loss_is_equation_9():
    head, age = build_head("hybrid", 4), torch.tensor([30.0])
    head.alpha.data.fill_(0.5)
    head.beta.data.fill_(1.0)
    loss = head.loss(torch.zeros(1, 101), age, age, LossSettings(resolve("dozdor", {}).mu))
    # Even odds for every year: the cross-entropy is log 101, and the estimate of 50 is 20 off.
    expected = 0.25 * math.log(101) + 20 + 0.1 * 0.25 + 200 * 0.25**2 + 10 * 0.75**2
    assert loss.item() == pytest.approx(expected)


def settled_weights(recipe):
    """α² and β² at the minimum of Eq. 9, with the two losses held at 2 and 3."""
    head, mu = build_head("hybrid", 4).double(), resolve(recipe, {}).mu
    optimiser = torch.optim.LBFGS(
        [head.alpha, head.beta], max_iter=500, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def loss():
        optimiser.zero_grad()
        value = head.mix(torch.tensor(2.0), torch.tensor(3.0), mu)
        value.backward()
        return value

    optimiser.step(loss)
    return head.tracked_values()


def test_equation_9_keeps_both_losses_unless_mu_3_and_4_are_too_low():
    chosen = {"alpha2": 0.534024, "beta2": 0.484024}
    assert settled_weights("figure4-chosen") == pytest.approx(chosen, abs=1e-6)
    assert settled_weights("figure4-low")["beta2"] == pytest.approx(0, abs=1e-6)


def parameters(recipe, **options):
    with torch.device("meta"):
        net = make_start(resolve(recipe, {"init": "random", **options}), Job()).net
    return sum(parameter.numel() for parameter in net.parameters())


def test_parameter_counts_are_the_papers():
    assert round(parameters("table1-mobilenet_v2-random"), -5) == 2_600_000
    assert parameters("table1-resnet50_v2-random") == pytest.approx(24.26e6, rel=0.01)
    assert parameters("table1-googlenet-random") == pytest.approx(8.5e6, rel=0.05)
    # The paper's figure fits 512 units, where its text, and so the recipe, has 256.
    assert round(parameters("table1-vgg16-random", dense=[512]), -5) == 27_600_000
    assert parameters("table1-vgg16-random") == 14_714_688 + (7 * 7 * 512 + 3) * 256 + 257 * 8
    assert parameters("levi_hassner") == 11_415_048
    assert 4 * parameters("multibranch") == pytest.approx(243e6, rel=0.05)


def overfitted_ages(tiny, **options):
    """Train from random weights on the first four pictures, and estimate those."""
    settings = {"init": "random", "framing": "box", "span": 1, "augmentation": "none"}
    settings |= {"validation": 0, "dropout": 0, "weight_decay": 0}
    table = read_manifests([tiny]).head(4)
    net = train(table, resolve(None, settings | options), Job(), None).net()
    framing, size = net.architecture.framing, net.architecture.input_size
    faces = table.select(CROP_COLUMNS).collect().rows()
    with torch.no_grad():
        return net(torch.tensor(np.stack([frame_from_crop(*f, framing, size) for f in faces])))[0]


# Batch norm needs more steps for its statistics, and maps that are not too small.
@pytest.mark.parametrize(
    ("backbone", "size", "steps", "trunk_rate"),
    [
        ("mobilenet_v2", 96, 60, 1),
        ("googlenet", 64, 70, 0.1),
        ("resnet50_v2", 40, 55, 0.1),
        ("vgg16", 32, 30, 0.02),
        ("levi_hassner", 40, 30, 0.1),
        ("multibranch", 40, 30, 0.1),
    ],
)
def test_each_backbone_overfits_a_tiny_set(tiny, backbone, size, steps, trunk_rate):
    options = {"input_size": size, "epochs": steps, "learning_rate": 3e-3, "trunk_rate": trunk_rate}
    ages = overfitted_ages(tiny, backbone=backbone, head="groups", **options)
    assert ages.tolist() == [1, 10.5, 28.5, 50.5]  # the middles of the four labels' groups


@pytest.mark.parametrize("head", HEADS)
def test_each_head_overfits_a_tiny_set(tiny, head):
    options = {"freeze": "trunk", "input_size": 64, "epochs": 200, "learning_rate": 3e-3}
    ages = overfitted_ages(tiny, backbone="levi_hassner", head=head, **options)
    assert ages.tolist() == pytest.approx(AGES[:4], abs=1)


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_runs_for_a_few_steps(tiny, name):
    options = {"init": "random", "input_size": SIDE, "max_steps": 2, "batch_size": 2}
    if read_recipe(name).get("backbone", "").startswith("clip"):
        options["backbone"] = "test_vit"  # the same kind of net, a thousandth of the size
    recipe = resolve(name, options | {"views": 2})
    history = train(read_manifests([tiny]), recipe, Job(), None).header.history
    assert history[-1]["validation_loss"] != history[0]["validation_loss"]


def test_googlenets_auxiliary_classifiers_are_trained_and_then_left_out(tiny):
    options = {"input_size": SIDE, "max_steps": 1, "keep": "last"}
    recipe = resolve("table1-googlenet-random", options)
    before, after = (
        make_start(recipe, Job()).net,
        train(read_manifests([tiny]), recipe, Job(), None).net(),
    )
    faces = torch.full((1, SIDE, SIDE, 3), 99, dtype=torch.uint8)
    expected = after(faces)[1]
    names = [name for name in after.state_dict() if "auxiliaries" in name or "tap.3" in name]
    assert len(names) == 8
    for name in names:
        assert not torch.equal(before.get_parameter(name), after.get_parameter(name))
        after.get_parameter(name).data.fill_(math.nan)
    assert torch.equal(after(faces)[1], expected)


def test_googlenet_computes_what_torchvisions_does_with_published_weights(monkeypatch, capsys):
    published = torchvision.models.GoogLeNet(init_weights=False, transform_input=True)

    def download(*_, **__):
        print("Downloading")
        return published.state_dict()

    monkeypatch.setattr(torchvision.models._api, "load_state_dict_from_url", download)
    net = make_start(resolve("table1-googlenet-imagenet", {"normalisation": "backbone"}), Job()).net
    pixels = 255 * torch.rand(2, 3, 64, 64)
    as_published = torchvision.models.GoogLeNet_Weights.DEFAULT.transforms()
    published.fc = published.dropout = torch.nn.Identity()
    expected = published(
        torchvision.transforms.functional.normalize(
            pixels / 255, as_published.mean, as_published.std
        )
    ).logits
    assert torch.allclose(net.features(pixels), expected, atol=0.01)
    assert capsys.readouterr().out == ""


def test_weights_that_cannot_be_downloaded_get_one_sentence(monkeypatch):
    def download(*_, **__):
        raise URLError("no network")

    monkeypatch.setattr(torchvision.models._api, "load_state_dict_from_url", download)
    with pytest.raises(UserError, match=r"googlenet .* --init random"):
        find_backbone("googlenet").build(227, True)


@pytest.mark.parametrize("backbone", ["levi_hassner", "multibranch"])
def test_shallow_nets_refuse_an_input_that_leaves_no_map(backbone):
    with pytest.raises(UserError, match="40 or more"):
        find_backbone(backbone).build(32, False)


def make(*arguments, code=0):
    own_install = ["INSTALLED=", f"PYTHON={sys.executable}", "AGEEST=$(PYTHON) -m ageest_cli"]
    command = ["make", "--no-print-directory", *own_install, *arguments]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert result.returncode == code, result.stderr
    return result


def planned(*arguments):
    """The words of each `train` and `eval` that make would run."""
    lines = make("--dry-run", "AGEEST=ageest", *arguments).stdout.replace("\\\n", "").splitlines()
    return [shlex.split(line) for line in lines if line.startswith(("ageest train", "ageest eval"))]


def value(words, option):
    return words[words.index(option) + 1]


def test_the_paper_profile_runs_each_published_recipe_unchanged(tmp_path):
    targets = [f"reproduce-{name}" for name in (*PUBLISHED, "figure4")]
    commands = planned(*targets, "PROFILE=paper", f"OUT={tmp_path}")
    evaluations = {value(words, "--recipe"): words for words in commands if words[1] == "eval"}
    pretrainings = {value(words, "--recipe"): words for words in commands if words[1] == "train"}
    rows = {f"{name}-{row}" for name in ("table1", "table2") for row in PUBLISHED[name]["rows"]}
    rows |= {"table3-mobilenet_v2-groups", "figure4-chosen", "figure4-low"}
    assert pretrainings.keys() == rows
    assert evaluations.keys() == rows | PUBLISHED["multibranch"]["rows"].keys()
    for recipe, words in evaluations.items():
        assert "--set" not in words and "--resume" in words and "resnet50" not in words
        settings = resolve(recipe, {}, many_folds=True)
        assert settings.init != "bundled" and settings.freeze == "none"
        if recipe in rows:
            assert value(words, "--init") == value(pretrainings[recipe], "-o")


def test_the_default_profile_reduces_recipes_by_keys_that_exist(tmp_path):
    targets = [f"reproduce-{name}" for name in (*PUBLISHED, "figure4")]
    commands = planned(*targets, "UTKFACE=faces", f"OUT={tmp_path}")
    assert len(commands) == 2 * (2 + 6 + 1 + 2) + 2
    for words in commands:
        budget = [words[at + 1] for at, word in enumerate(words) if word == "--set"]
        recipe = resolve(value(words, "--recipe"), dict(map(parse_setting, budget)))
        assert recipe.input_size < 227
        assert ("resnet50" in words) == (recipe.backbone == "resnet50_v2")


def test_a_missing_data_set_is_named_with_its_home_before_any_work(tiny, tmp_path):
    result = make("reproduce-table1", f"OUT={tmp_path}", code=2)
    assert "ADIENCE is not given; get it from https://" in result.stderr
    given = [f"FGNET={tiny}", f"IMDBWIKI={tmp_path}", "UTKFACE=nowhere"]
    result = make("reproduce-table2", "PROFILE=paper", f"OUT={tmp_path}", *given, code=2)
    assert "UTKFACE is not at nowhere; get it from https://" in result.stderr
    assert not list(tmp_path.rglob("*.parquet"))


def cells(markdown, row):
    line = next(line for line in markdown.splitlines() if line.startswith(f"| {row} "))
    return [cell.strip() for cell in line.split("|")[2:-1]]


def test_a_table_is_made_once_and_never_mixes_settings(tiny, tmp_path):
    arguments = ["reproduce-table2", f"OUT={tmp_path}", f"FGNET={tiny}", "ROWS=mobilenet_v2-soft"]
    arguments.append("TABLE2_BUDGET=init=random input_size=32 max_steps=2 validation=0")
    printed = make(*arguments).stdout
    rows = pl.read_parquet(tmp_path / "table2" / "mobilenet_v2-soft.parquet")
    errors = (rows["predicted_age"] - rows["age"]).abs().to_numpy().reshape(4, 2).mean(1)
    ours = f"{errors.mean():.2f} ± {errors.std(ddof=1):.2f}"
    assert cells(printed, "mobilenet_v2-soft")[:2] == [ours, "2.67 ± 1.39"]
    assert cells(printed, "mobilenet_v2-hybrid")[:4] == [
        "not run",
        "2.40 ± 1.34",
        "not run",
        "87.3",
    ]
    assert "input_size=32" in printed and "No pretraining" in printed

    again = make(*arguments, "AGEEST=false", "OPTIONS=--threads 1").stdout
    assert again == (tmp_path / "table2.md").read_text("utf-8") and printed.endswith(again)
    assert "other settings" in make(*arguments, "OPTIONS=--seed 1", code=2).stderr


def test_the_multibranch_tables_hold_class_means_differences_and_timings(tmp_path):
    ages = [28.0] * 6 + [1.0] * 2
    labels = pl.DataFrame({"path": list("abcdefgh"), "age": ages, "fold": [0, 1] * 4})
    labels.with_columns(predicted_age="age").write_parquet(tmp_path / "multibranch.parquet")
    labels.with_columns(predicted_age=28.0).write_parquet(tmp_path / "levi_hassner.parquet")
    timed = {"name": "multibranch", "file_bytes": 240_000_000, "latency_ms": {"p50": 99}}
    (tmp_path / "table5.json").write_text(json.dumps({"hardware": {"cpu": "A"}, "models": [timed]}))
    command = [sys.executable, "-m", "benchmarks.paper_tables", "multibranch", tmp_path]
    printed = subprocess.check_output(command, cwd=ROOT, text=True)
    assert cells(printed, "levi_hassner")[:2] == ["50.0 ± 0.0", "40.11"]  # 75% of faces are right
    assert cells(printed, "multibranch less levi_hassner")[0].startswith("+50.0 (")
    assert cells(printed, "0-2")[0] == "100.0 (68.4)"
    assert cells(printed.partition("Table 5")[2], "multibranch") == ["240.0", "243", "99.0", "70"]
