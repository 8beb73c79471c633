"""Medians over rounds, with intervals that assume nothing about the distribution."""

import math
import statistics
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from evs_tools.errors import EvsError

# One measurement: what was measured, its "round", and the figures that came out.
Sample = dict[str, Any]


class Estimate(NamedTuple):
    median: float
    low: float
    high: float


def estimate(values: Iterable[float]) -> Estimate:
    """Returns the median, between the closest order statistics that hold it with 95% confidence.

    With fewer than nine values those are the extremes, and with fewer than six the confidence
    is lower: 75% for three values."""
    ordered = sorted(values)
    if not (n := len(ordered)):
        raise EvsError("a figure has no measurements behind it")
    trim = 0
    while 2 * sum(math.comb(n, i) for i in range(trim + 2)) / 2**n <= 0.05:
        trim += 1
    return Estimate(statistics.median(ordered), ordered[trim], ordered[-1 - trim])


def select(samples: Iterable[Sample], **where: Any) -> list[Sample]:
    """Returns the samples that have the given values."""
    return [s for s in samples if all(s.get(key) == value for key, value in where.items())]


def ratio(
    samples: list[Sample], key: str, top: Mapping[str, Any], bottom: Mapping[str, Any]
) -> Estimate:
    """Estimates the ratio of `key` between two selections of samples, paired by round."""
    below = {s["round"]: s[key] for s in select(samples, **bottom) if s.get(key)}
    above = [s for s in select(samples, **top) if s["round"] in below and s.get(key) is not None]
    return estimate(s[key] / below[s["round"]] for s in above)
