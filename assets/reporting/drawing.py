"""Drawing a chart with matplotlib. No window opens, and no global setting is left changed."""

import io
from datetime import date, timedelta
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kgrec.assets.reporting.charts import Panel, Series

PALETTE = ("#2563eb", "#ea580c", "#0d9488", "#c026d3", "#64748b", "#ca8a04", "#dc2626", "#0ea5e9")
DASHES = ("-", "--")
MARKERS = ("o", "s", "D", "^", "v")
MOST_MARKERS = 15
MOST_LEVEL_LABELS = 8
INK, FAINT, RULE = "#1e293b", "#64748b", "#e2e8f0"
PANEL_INCHES = 3.5
"""A phone shows one panel at about its true size."""
LEGEND_CHARACTERS = 54
"""As many as fit under a panel, each marker counting as five."""
STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "kgrec",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.edgecolor": RULE,
    "axes.labelcolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "figure.constrained_layout.wspace": 0.05,
    "grid.color": RULE,
    "xtick.labelcolor": FAINT,
    "ytick.labelcolor": INK,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
}


def draw(panels: list[Panel], form: str) -> bytes:
    with matplotlib.rc_context(STYLE):
        figure = Figure((PANEL_INCHES * len(panels), max(map(_height, panels))), layout="constrained")
        shared = all(panel.kind == "dots" for panel in panels)
        legend: dict[str, Any] = {}
        for axes, panel in zip(figure.subplots(1, len(panels), sharey=shared, squeeze=False)[0], panels, strict=True):
            {"lines": _lines, "dots": _dots, "grid": _grid}[panel.kind](axes, panel)
            axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
            handles, names = axes.get_legend_handles_labels()
            legend |= dict(zip(names, handles, strict=True))
        if len(legend) > 1:
            columns = max(1, LEGEND_CHARACTERS * len(panels) // (max(map(len, legend)) + 5))
            figure.legend([*legend.values()], [*legend], loc="outside lower center", ncols=columns)
        file = io.BytesIO()
        figure.savefig(file, format=form, dpi=150, metadata={"Date": None, "Creator": None, "Type": None})
    return file.getvalue()


def _height(panel: Panel) -> float:
    if panel.kind == "dots":
        return 1.0 + len(panel.categories) * (0.2 + 0.1 * _dots_per_row(panel))
    return 2.8 + 0.2 * (len(panel.series) // 3)


def _dots_per_row(panel: Panel) -> int:
    return int(np.isfinite([series.y for series in panel.series]).sum(0).max(initial=1))


def _look(series: Series) -> dict[str, Any]:
    colour = PALETTE[series.colour % len(PALETTE)]
    return {"label": series.name, "color": colour, "marker": MARKERS[series.colour % len(MARKERS)], "markersize": 4.5}


def _lines(axes: Axes, panel: Panel) -> None:
    named = [x for x in panel.categories if isinstance(x, str)]
    for series in panel.series:
        x = [named.index(each) for each in series.x] if named else series.x
        look = _look(series)
        if len(x) > MOST_MARKERS:
            look["marker"] = ""
        axes.plot(x, series.y, linestyle=DASHES[series.colour // len(PALETTE) % len(DASHES)], linewidth=1.7, **look)
        if series.margins:
            axes.errorbar(x, series.y, series.margins, fmt="none", ecolor=look["color"], elinewidth=1, alpha=0.6)
    if named:
        axes.set_xticks(range(len(named)), named, rotation=60 if len(named) > MOST_LEVEL_LABELS else 0)
    elif isinstance(panel.categories[0], date):
        # With less than a few days in view, the ticks would be hours.
        axes.set_xlim(min(panel.categories) - timedelta(1), max(panel.categories) + timedelta(1))
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(days := AutoDateLocator(minticks=2, maxticks=6))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(days))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.grid(axis="y")


def _dots(axes: Axes, panel: Panel) -> None:
    names = panel.categories
    depth = _dots_per_row(panel)
    for number, series in enumerate(panel.series):
        shift = (number % depth - (depth - 1) / 2) * 0.6 / depth
        places = [names.index(name) + shift for name in series.x]
        axes.errorbar(series.y, places, xerr=series.margins, linestyle="", elinewidth=1.5, **_look(series))
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.grid()


def _grid(axes: Axes, panel: Panel) -> None:
    values = np.array([series.y for series in panel.series])
    axes.imshow(values, cmap="Blues", aspect="auto", alpha=0.6)
    for (row, column), value in np.ndenumerate(values):
        axes.text(column, row, f"{value:.4f}", ha="center", va="center", fontsize=8.5)
    axes.set_xticks(range(values.shape[1]), panel.categories)
    axes.set_yticks(range(values.shape[0]), [series.name for series in panel.series])
