"""`ageest report`, and its page in a real browser."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from PIL import Image

from ageest_cli.errors import UserError
from ageest_cli.reports.galleries import best_and_worst, only_one_right
from ageest_cli.reports.plots import draw_plots
from ageest_cli.reports.runs import Report

MARKUP = "<script>alert(1)</script>|*"
SECOND = "_soft & $x^$ <b> 顔"  # matplotlib hides names like _x, and takes $x$ for maths
FACE_COLOUR = (250, 0, 250)
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), ""
)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Two runs on 40 faces. The first is a year off but for face 0; the second two, but for 1."""
    folder = tmp_path_factory.mktemp("runs")
    photo = Image.new("RGB", (900, 600), "white")
    photo.paste(FACE_COLOUR, (600, 100, 700, 200))
    photo.save(folder / "photo.png")
    ages = np.arange(40) * 2.0
    table = pl.DataFrame(
        {
            "path": [str(folder / "photo.png")] * 39 + [f'{folder}/"><img src=x>{MARKUP}'],
            "subject": (np.arange(40) % 10).astype(str),
            "fold": np.arange(40) % 2,
            "age": ages,
            "box": [[600.0, 100, 700, 200]] * 40,
            "landmarks": [[630.0, 135, 670, 135, 650, 155, 635, 175, 665, 175]] * 40,
            "mine": MARKUP,
            "eval_method": "Split by subject.",
        }
    )
    paths = [folder / "hybrid.parquet", folder / f"{SECOND}.parquet"]
    for index, (path, weights) in enumerate(zip(paths, [["alpha2", "beta2"], []], strict=True)):
        errors = np.full(40, index + 1.0)
        errors[index], errors[39] = 9, 0.5
        keys = ["loss", "validation_mae", *weights]
        history = json.dumps([{"epoch": e, **dict.fromkeys(keys, 1 / e)} for e in range(1, 7)])
        table.with_columns(
            predicted_age=ages + errors, eval_history=pl.Series([history] + [None] * 39)
        ).write_parquet(path)
    return paths


@pytest.fixture(scope="module")
def page(ageest, runs):
    path = runs[0].with_name("page.HTML")
    options = ["--by", "mine", "--threshold", 18, "--examples", 2, "--plots", path.parent / "plots"]
    result = ageest("report", *runs, "-o", path, *options)
    assert (result.stdout, result.stderr) == (b"", "")
    return path


def test_markdown(ageest, runs):
    text = ageest("report", *runs, "--by", "mine").stdout.decode()
    assert re.search(r"\| MAE +\| +1\.19 \| +2\.14 \| +-0\.95 \(-\d\.\d\d to -\d\.\d\d\) \|", text)
    assert "Only hybrid gets 1 right" in text
    assert "hybrid: Split by subject." in text
    assert r"| \<script\>alert(1)\</script\>\|\* |" in text
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table.splitlines()}) == 1


def test_json_from_a_pipe(ageest, runs):
    result = ageest("report", "-", runs[1], "--json", stdin=runs[0].read_bytes())
    report = json.loads(result.stdout)
    assert report["runs"]["standard input"]["mae"] == (38 + 9 + 0.5) / 40
    (pair,) = report["comparisons"]
    assert (pair["second"], pair["n"], pair["mae"]["difference"]) == (SECOND, 40, -0.95)


def test_the_page_needs_no_other_file(page):
    html = page.read_text(encoding="utf-8")
    links = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert all(link.startswith(("data:image/", "#")) for link in links)
    embedded = {base64.b64decode(link.split(",")[1]) for link in links if "svg+xml" in link}
    saved = {path.stem: path.read_bytes() for path in (page.parent / "plots").iterdir()}
    assert set(saved) == {"cs-curve", "error-by-age", "confusion", "training", "loss-weights"}
    assert embedded == set(saved.values())
    assert SECOND in ElementTree.fromstring(saved["cs-curve"]).itertext()


@pytest.mark.skipif(not BROWSER, reason="no Chromium or Chrome on PATH")
def test_a_browser_shows_plots_faces_and_users_text(page, tmp_path):
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--dump-dom", "--window-size=1200,4500", f"--screenshot={tmp_path / 'page.png'}"),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # it won't start as root otherwise
    command = [BROWSER, *flags, page.as_uri()]
    dom = subprocess.run(command, capture_output=True, timeout=120, check=True).stdout.decode()
    elements = re.sub(r'="[^"]*"', "", dom)
    assert "&lt;script&gt;alert(1)&lt;/script&gt;|*</th>" in elements
    assert not re.search(r"<(script|b)\b", elements)
    assert elements.count("<img") == len(re.findall(r'<img class="(?:plot|face)"', dom))

    pixels = np.asarray(Image.open(tmp_path / "page.png").convert("RGB"), np.int16)
    first_line, second_line, darkest_cell = (31, 119, 180), (255, 127, 14), (8, 48, 107)
    for colour in (FACE_COLOUR, first_line, second_line, darkest_cell):
        assert (np.abs(pixels - colour).max(axis=2) < 8).sum() > 500, colour


def test_galleries_pick_the_right_faces_and_cut_them_out(runs):
    report = Report.read(runs)
    best, worst = (gallery.examples[0] for gallery in best_and_worst(report.runs[0], 1))
    assert (best.caption, best.jpeg) == (["Label: 78", "Predicted: 78.5"], None)
    assert worst.caption == ["Label: 0", "Predicted: 9.0"]
    face = np.asarray(Image.open(io.BytesIO(worst.jpeg)))
    in_box = np.abs(face.astype(int) - FACE_COLOUR).max(axis=2) < 30
    assert in_box.mean() == pytest.approx((100 / 144) ** 2, abs=0.04)  # 3.6 times the eyes' 40 px
    assert [[e.caption for e in g.examples] for g in only_one_right(report.comparisons[0], 9)] == [
        [["Label: 2", "Predicted: 3.0", "The other: 11.0"]],
        [["Label: 0", "Predicted: 2.0", "The other: 9.0"]],
    ]


@pytest.mark.parametrize(
    "change", [{"photo_hash": pl.lit("another")}, {"box": [0.0] * 4, "landmarks": [0.0] * 10}]
)
def test_a_changed_photo_or_damaged_row_shows_no_face(runs, tmp_path, change):
    pl.read_parquet(runs[0]).with_columns(**change).write_parquet(tmp_path / "run.parquet")
    _, worst = best_and_worst(Report.read([tmp_path / "run.parquet"]).runs[0], 1)
    assert worst.examples[0].jpeg is None


def test_a_bare_table_of_another_tool_is_reported_but_not_compared(runs, tmp_path):
    other = tmp_path / "hybrid.parquet"
    columns = {"path": ["a.jpg"], "age": [30], "predicted_age": [33], "age_band": ["grown-up"]}
    pl.DataFrame(columns).write_parquet(other)
    report = Report.read([other, runs[0]])
    assert [run.name for run in report.unpaired()] == [str(runs[0])]
    assert report.runs[0].scores["by"]["age_band"][0]["value"] == "grown-up"
    plots = draw_plots(report.runs[:1])
    assert [plot.name for plot in plots] == ["cs-curve", "error-by-age", "confusion"]


def test_bad_inputs_are_sentences(ageest, runs, tmp_path):
    table, bad = pl.read_parquet(runs[0]), tmp_path / "bad.parquet"
    table.with_columns(eval_history=pl.lit("[3]")).write_parquet(bad)
    with pytest.raises(UserError, match=r"bad\.parquet has a damaged eval_history column"):
        Report.read([bad])
    with pytest.raises(UserError, match="named twice"):
        Report.read([runs[0], runs[0]])
    table.drop("predicted_age").write_parquet(bad)
    assert "eval --predictions" in ageest("report", bad, code=1).stderr
    assert ".html" in ageest("report", runs[0], "-o", tmp_path / "page.pdf", code=2).stderr
    assert list(tmp_path.iterdir()) == [bad]


def test_labelled_rows_without_an_estimate_are_counted(tmp_path):
    rows = {"age": [5.0, 9.0, 30.0, None], "predicted_age": [6.0, None, None, 4.0]}
    pl.DataFrame(rows).write_parquet(tmp_path / "run.parquet")
    text = Report.read([tmp_path / "run.parquet"]).to_markdown()
    assert "for lack of an estimate: 2 labelled rows" in text
