"""Geometric monitoring in real switches, against a central calculation."""

import random

import numpy as np
import pytest

from experiments import monitoring
from ryu_app.network.zones import Coordinator, Report, Threshold


def check(ovs, readings):
    outcomes = monitoring.replay(ovs, readings, monitoring.thresholds_for(readings))
    assert all(each.crossings and not each.missed and not each.false for each in outcomes)
    return outcomes


def test_walks_with_jumps(patched_build):
    rng = np.random.default_rng(1)
    steps = rng.normal(0, 0.05, (250, 5)) + rng.normal(0, 1, (250, 5)) * (
        rng.random((250, 5)) < 0.02
    )
    check(patched_build, np.round(10_000 + steps.cumsum(axis=0), 2))


def test_motes(patched_build, shared_data):
    readings = monitoring.read_motes()
    outcomes = check(patched_build, readings)
    assert sum(each.n_messages for each in outcomes) < readings.size * len(outcomes) / 5


@pytest.mark.parametrize("variance", [False, True])
@pytest.mark.parametrize("level", [0.4, 0.9, 1.5])
def test_nothing_crosses_while_all_are_in_their_zones(variance, level):
    """The switches have different numbers of sites, and a search looks for a way across."""
    rng = random.Random(level)
    readings = {d: np.array([rng.gauss(1, 1) for _ in range(d)]) for d in (1, 2, 7)}

    def report(x):
        return Report(0, 0, len(x), float(x.mean()), float(x.var()) * len(x))

    def ask(questions):
        return {
            d: report(readings[d])._asdict() if q == "report" else {} for d, q in questions.items()
        }

    def value(at):
        pooled = np.concatenate(list(at.values()))
        return pooled.var() if variance else pooled.mean()

    coordinator = Coordinator(Threshold(variance, level), ask)
    coordinator.watch(readings.keys())
    side, start = 1 if coordinator.above else -1, value(readings)
    for _ in range(1500):
        dpid = rng.choice(list(readings))
        moved = readings[dpid] + [rng.gauss(0, 0.03) for _ in range(dpid)]
        zone = coordinator.zones[dpid]
        closer = side * value(readings | {dpid: moved}) < side * value(readings)
        if closer and zone.load(report(moved)) <= zone.bound:
            readings[dpid] = moved
    assert 0 < (value(readings) - level) / (start - level) < 0.9
