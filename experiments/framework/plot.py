"""Draws a Figure."""

import io
import textwrap
from typing import Any

import matplotlib
import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from experiments.framework.result import Figure, number
from experiments.framework.stats import Estimate, Sample

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#56b4e9", "#999999", "#009e73", "#d55e00", "#cc79a7", "#000000")
_MARKERS = "os^Dv<>P"
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "evs",
    "text.parse_math": False,
}

Points = dict[str, dict[Any, Estimate]]


def svg(figure: Figure, samples: list[Sample], label: str) -> str:
    """Returns the plot as an SVG document. `label` goes into its title."""
    points = figure.points(samples)
    with matplotlib.rc_context(_STYLE):
        canvas = matplotlib.figure.Figure(figsize=(7.2, 3.3), layout="constrained")
        axes = canvas.subplots()
        (_lines if figure.line else _bars)(axes, points)
        axes.set_title(f"{figure.title} ({label})" if label else figure.title, loc="left")
        axes.set(xlabel=figure.x_label, ylabel=figure.unit, axisbelow=True)
        axes.grid(axis="y", color="#e5e5e5")
        plain = FuncFormatter(lambda value, _: number(value))
        if figure.log_x:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(plain)
        if figure.log_y:
            axes.set_yscale("log")
        else:
            top = max((e.high for row in points.values() for e in row.values()), default=0)
            axes.set_ylim(0, top * 1.12 or 1)
        axes.yaxis.set_major_formatter(plain)
        if len(points) > 1:
            columns = len(points) if len(points) <= 4 else 3
            canvas.legend(loc="outside lower center", ncols=columns, frameon=False)
        text = io.StringIO()
        canvas.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def _errors(estimates: list[Estimate]) -> list[list[float]]:
    return [[e.median - e.low for e in estimates], [e.high - e.median for e in estimates]]


def _lines(axes: Axes, points: Points) -> None:
    for index, (name, row) in enumerate(points.items()):
        xs = sorted(row)
        estimates = [row[x] for x in xs]
        axes.errorbar(
            xs,
            [e.median for e in estimates],
            _errors(estimates),
            label=name,
            color=_COLOURS[index % len(_COLOURS)],
            marker=_MARKERS[index % len(_MARKERS)],
            markersize=4,
            capsize=2,
        )


def _bars(axes: Axes, points: Points) -> None:
    xs = list(dict.fromkeys(x for row in points.values() for x in row))
    width = 0.8 / max(len(points), 1)
    for index, (name, row) in enumerate(points.items()):
        estimates = list(row.values())
        bars = axes.bar(
            [xs.index(x) - 0.4 + width * (index + 0.5) for x in row],
            [e.median for e in estimates],
            width * 0.92,
            yerr=_errors(estimates),
            label=name,
            color=_COLOURS[index % len(_COLOURS)],
            error_kw={"elinewidth": 0.8, "capsize": 2},
        )
        if len(xs) * len(points) <= 20:
            axes.bar_label(bars, [number(e.median) for e in estimates], padding=2, fontsize=8)
    wrap = max(90 // max(len(xs), 1), 8)
    names = [textwrap.fill(number(x), wrap, break_long_words=False) for x in xs]
    axes.set_xticks(range(len(xs)), names)
