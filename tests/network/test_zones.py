"""Geometric monitoring in real switches, against a central calculation."""

import itertools

import numpy as np
import pytest

from experiments import monitoring
from ryu_app.network.spans import Threshold
from ryu_app.network.zones import Estimate, Report, Zone


def check(ovs, readings, places=monitoring.INSIDE):
    outcomes = monitoring.replay(ovs, readings, list(monitoring.thresholds_for(readings, places)))
    assert all(each.crossings and not each.missed and not each.false for each in outcomes)
    return outcomes


def test_walks_with_jumps(sanitized_build):
    rng = np.random.default_rng(1)
    steps = rng.normal(0, 0.05, (250, 5)) + rng.normal(0, 1, (250, 5)) * (
        rng.random((250, 5)) < 0.02
    )
    check(sanitized_build, np.round(10_000 + steps.cumsum(axis=0), 2))


def test_motes(patched_build, shared_data):
    readings = monitoring.read_motes()
    outcomes = check(patched_build, readings, [2, 4, 6])
    assert sum(each.n_messages for each in outcomes) < readings.size * len(outcomes) / 15


@pytest.mark.parametrize("variance", [False, True])
@pytest.mark.parametrize("level", [0.4, 0.9, 1.5])
def test_nothing_crosses_while_all_are_in_their_zones(variance, level):
    """The switches have different numbers of sites, and each goes to every corner of its zone."""
    rng, threshold = np.random.default_rng(int(level * 10)), Threshold(variance, level)
    readings = [rng.normal(1, 1, n) for n in (1, 2, 7)]
    reports = [Report(len(x), x.mean(), x.std(), Zone()) for x in readings]
    estimate = Estimate(threshold, reports)
    assert estimate.value == pytest.approx((np.var if variance else np.mean)(np.hstack(readings)))

    def corners(x, report):
        share = estimate.slack * report.n / estimate.n
        zone = estimate.fit(report, share)
        assert estimate.cost(report._replace(zone=zone)) <= share * (1 + 1e-9)
        means = x.mean() - zone.mean_down, x.mean(), x.mean() + zone.mean_up
        spreads = max(x.std() - zone.spread_down, 0), x.std() + zone.spread_up
        return [m + (x - x.mean()) / (x.std() or 1) * s for m in means for s in spreads]

    moved = map(np.hstack, itertools.product(*map(corners, readings, reports)))
    left = [((x.var() if variance else x.mean()) - level) / (estimate.value - level) for x in moved]
    assert 0 < min(left) < 0.7
