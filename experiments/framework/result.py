"""What an experiment returns."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from experiments.framework.stats import Estimate, Sample, estimate, select


@dataclass
class Figure:
    """A plot and a table of the samples' key `y`: one group for each `x`, one colour for each
    `series`. It draws on the samples that have the values in `where`."""

    title: str
    y: str
    unit: str
    x: str = "case"
    series: str = "setup"
    where: dict[str, Any] = field(default_factory=dict)
    x_label: str = ""
    line: bool = False  # Lines over a numeric x, instead of bars.
    log_x: bool = False
    log_y: bool = False

    def points(self, samples: list[Sample]) -> dict[str, dict[Any, Estimate]]:
        """Returns the estimates by series and then by x, each in order of first appearance."""
        values: dict[str, dict[Any, list[float]]] = defaultdict(lambda: defaultdict(list))
        for sample in select(samples, **self.where):
            if sample.get(self.y) is not None:
                x = sample.get(self.x, "")
                values[str(sample.get(self.series, ""))][x].append(sample[self.y])
        return {name: {x: estimate(v) for x, v in row.items()} for name, row in values.items()}


@dataclass
class Result:
    samples: list[Sample]
    figures: list[Figure] = field(default_factory=list)
    # Headline values, which become top-level keys of the JSON. An Estimate becomes two:
    # its median, and its interval under the same name with "_interval".
    summary: dict[str, Any] = field(default_factory=dict)
    # Shown on every figure: the testbed, and whether it was emulated.
    label: str = ""
    notes: list[str] = field(default_factory=list)
    # Wrong results, not missed targets. Any of them makes the command fail.
    failures: list[str] = field(default_factory=list)


def number(value: Any) -> str:
    """Formats a figure with three significant digits, or whole."""
    if isinstance(value, Estimate):
        spread = f" ({number(value.low)}–{number(value.high)})" if value.low != value.high else ""
        return number(value.median) + spread
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(figure: Figure, samples: list[Sample]) -> list[list[str]]:
    """Returns a figure as rows of text, the heading first."""
    points = figure.points(samples)
    xs = dict.fromkeys(x for row in points.values() for x in row)
    rows = [[number(x), *(number(row.get(x, "")) for row in points.values())] for x in xs]
    return [[figure.x_label, *points], *rows]
