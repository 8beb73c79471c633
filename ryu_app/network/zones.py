"""The zones of geometric monitoring, as in evs-stage-monitor.c.

The threshold's condition is written as a sum with a term for each switch. A zone's cost is the most
that its term can move towards the threshold, so nothing crosses while they fit in the slack."""

import math
from collections.abc import Collection
from typing import NamedTuple

from ryu_app.network.spans import Threshold

# How much wider a zone is on the side away from the threshold. That costs no slack, but a switch
# which never reports a retreat would never give any back.
_AWAY = 3
_SAFE = 1 - 1e-6  # Of the slack, to leave room for rounding.


class Zone(NamedTuple):
    """How far the mean and the spread of a switch's readings may move before it reports."""

    mean_down: float = 0
    mean_up: float = 0
    spread_down: float = 0
    spread_up: float = 0


class Report(NamedTuple):
    """Of the latest readings at a switch. The spread is their standard deviation."""

    n: int
    mean: float
    spread: float
    zone: Zone


class Estimate:
    """The network, if each switch's readings were still as it reported them."""

    def __init__(self, threshold: Threshold, reports: Collection[Report]) -> None:
        self._variance = threshold.variance
        self.n = sum(each.n for each in reports)
        self._mean = self.value = math.fsum(r.n * r.mean for r in reports) / max(self.n, 1)
        if threshold.variance:
            squares = (r.n * (r.spread**2 + (r.mean - self._mean) ** 2) for r in reports)
            self.value = math.fsum(squares) / max(self.n, 1)
        self.above = self.value > threshold.level
        self.slack = self.n * abs(self.value - threshold.level) * _SAFE

    def cost(self, report: Report) -> float:
        zone = report.zone
        if not self._variance:
            return report.n * (zone.mean_down if self.above else zone.mean_up)
        offset = abs(report.mean - self._mean)
        inward, outward = zone[:2] if report.mean > self._mean else zone[1::-1]
        if self.above:
            # The variance is convex, so it is at least its tangent.
            return 2 * report.n * (offset * inward + report.spread * zone.spread_down)
        # The squares about any centre are at least the variance's.
        growth = max(outward * (outward + 2 * offset), inward * (inward - 2 * offset))
        if report.n > 1:
            growth += zone.spread_up * (zone.spread_up + 2 * report.spread)
        return report.n * growth

    def fit(self, report: Report, cost: float) -> Zone:
        """Returns a zone for the switch that costs at most `cost`."""
        if cost <= 0 or not report.n:
            return Zone()
        each = cost / report.n
        if not self._variance:
            return Zone(each, _AWAY * each) if self.above else Zone(_AWAY * each, each)

        offset = abs(report.mean - self._mean)
        radius = offset + report.spread
        if self.above:
            inward = width = each / (2 * radius + math.sqrt(each))
            outward = _AWAY * width
            spreads = width, outward
        else:
            outward = width = each / (radius + math.sqrt(radius**2 + min(report.n, 2) * each))
            inward = min(_AWAY * width, width + 2 * offset)
            spreads = _AWAY * width, width
        means = (inward, outward) if report.mean > self._mean else (outward, inward)
        return Zone(*means, *spreads) if report.n > 1 else Zone(*means)
