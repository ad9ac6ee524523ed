"""The report's plots, as SVG."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ageest_cli.reports.predictions import BAND_NAMES
from ageest_cli.reports.runs import History, Run
from ageest_cli.scoring.samples import ratio
from ageest_cli.streams import open_output, printable

_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "font.family": "sans-serif",
    "grid.alpha": 0.3,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the viewer's fonts cover more scripts than matplotlib's
    "svg.hashsalt": "ageest",  # the same plot gives the same bytes
    "text.parse_math": False,  # a dollar sign in a run's name is only that
}
_PANEL_INCHES = (5.2, 3.6)
_LOSS_WEIGHTS = {"alpha2": "α²", "beta2": "β²"}


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    svg: bytes


def draw_plots(runs: Sequence[Run]) -> list[Plot]:
    """Each plot for which some run has the data."""
    kinds: list[tuple[str, str, Callable[[Sequence[Run]], Figure], Sequence[Run]]] = [
        ("cs-curve", "Cumulative score", _cs_curve, runs),
        ("error-by-age", "Error by age, with 95% intervals", _error_by_age, runs),
        (
            "confusion",
            "Predicted groups, in percent of each label's faces",
            _confusion,
            [run for run in runs if run.scores["groups"]],
        ),
        (
            "training",
            "Training curves, a line for each fold",
            _training,
            runs if any(run.histories for run in runs) else [],
        ),
        (
            "loss-weights",
            "The hybrid loss's learned α² and β², a line for each fold",
            _loss_weights,
            [run for run in runs if any("alpha2" in history[0] for history in run.histories)],
        ),
    ]
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return [Plot(name, title, _svg(draw(shown))) for name, title, draw, shown in kinds if shown]


def save_plots(plots: Sequence[Plot], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for plot in plots:
        with open_output(folder / f"{plot.name}.svg") as file:
            file.write(plot.svg)


def _svg(figure: Figure) -> bytes:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None}, bbox_inches="tight")
    return svg.getvalue()


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns = min(count, 2)
    rows = -(-count // columns)
    figure = Figure((_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows))
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _legend(owner: Axes | Figure, labels: Sequence[str], **placing: Any) -> None:
    """Label the colours in their order."""
    lines = [Line2D([], [], color=f"C{index}") for index in range(len(labels))]
    owner.legend(lines, list(map(printable, labels)), **placing)


def _name_runs(figure: Figure, runs: Sequence[Run]) -> None:
    _legend(
        figure, [run.name for run in runs], loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2
    )


def _cs_curve(runs: Sequence[Run]) -> Figure:
    figure, (axes,) = _panels(1)
    for run in runs:
        axes.plot(run.scores["cs_curve"], marker=".")
    axes.set(xlabel="Error allowed (years)", ylabel="Faces within it", ylim=(0, 1.02))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _name_runs(figure, runs)
    return figure


def _error_by_age(runs: Sequence[Run]) -> Figure:
    figure, panels = _panels(2)
    labels = {"mae": "MAE (years)", "bias": "Bias (years too old)"}
    for axes, (key, label) in zip(panels, labels.items(), strict=True):
        for index, run in enumerate(runs):
            bands = run.age_bands()
            offset = 0.4 * ((index + 0.5) / len(runs) - 0.5)  # keeps the runs' intervals apart
            places = [BAND_NAMES.index(band["value"]) + offset for band in bands]
            ends = np.reshape([band[f"{key}_ci"] or [np.nan] * 2 for band in bands], (-1, 2))
            axes.plot(places, [band[key] for band in bands], marker="o", markersize=4)
            axes.vlines(places, ends[:, 0], ends[:, 1], color=f"C{index}", alpha=0.5)
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set_xticks(range(len(BAND_NAMES)), BAND_NAMES, fontsize="small")
        axes.set(xlabel="Labelled age", ylabel=label)
    _name_runs(figure, runs)
    return figure


def _confusion(runs: Sequence[Run]) -> Figure:
    figure, panels = _panels(len(runs))
    for axes, run in zip(panels, runs, strict=True):
        counts, names = np.array(run.scores["groups"]["confusion"]), run.scores["groups"]["names"]
        shares = ratio(counts, counts.sum(axis=1, keepdims=True))
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
        for label, predicted in np.argwhere(counts):
            share = shares[label, predicted]
            colour = "white" if share > 0.55 else "black"
            text = f"{100 * share:.0f}" if share >= 0.01 else "<1"
            axes.text(predicted + 0.5, label + 0.5, text, color=colour, ha="center", va="center")
        axes.set_xticks(np.arange(len(names)) + 0.5, names)
        axes.set_yticks(np.arange(len(names)) + 0.5, names)
        axes.set(title=printable(run.name), xlabel="Predicted", ylabel="Label")
        axes.invert_yaxis()
        axes.grid(False)
    return figure


def _training(runs: Sequence[Run]) -> Figure:
    figure, panels = _panels(2)
    labels = {"loss": "Training loss", "validation_mae": "Validation MAE (years)"}
    for axes, (key, label) in zip(panels, labels.items(), strict=True):
        for index, run in enumerate(runs):
            _plot_folds(axes, run.histories, key, f"C{index}")
        axes.set(ylabel=label)
    _name_runs(figure, runs)
    return figure


def _loss_weights(runs: Sequence[Run]) -> Figure:
    figure, panels = _panels(len(runs))
    for axes, run in zip(panels, runs, strict=True):
        for index, key in enumerate(_LOSS_WEIGHTS):
            _plot_folds(axes, run.histories, key, f"C{index}")
        axes.set(title=printable(run.name))
        _legend(axes, list(_LOSS_WEIGHTS.values()))
    return figure


def _plot_folds(axes: Axes, histories: Sequence[History], key: str, colour: str) -> None:
    for history in histories:
        epochs, values = ([row.get(name, np.nan) for row in history] for name in ("epoch", key))
        marker = "." if len(history) < 5 else ""  # a single epoch makes no line
        axes.plot(epochs, values, color=colour, alpha=len(histories) ** -0.4, marker=marker)
    axes.set(xlabel="Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
