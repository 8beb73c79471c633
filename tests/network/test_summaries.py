"""The summaries on one switch, against exact answers."""

import math
import random
from collections import Counter

import pytest

from ryu_app.errors import BadInput
from ryu_app.queries.compiler import compile_module
from tests.queries.rig import HEAD, frame


def feed(rig, events, at=0):
    rig.feed((at, frame(f"TEMP,{value},{sensor}")) for value, sensor in events)


def skewed(seed, n, n_keys=5000):
    weights = [1 / rank for rank in range(1, n_keys + 1)]
    return random.Random(seed).choices([f"s{i}" for i in range(n_keys)], weights, k=n)


def window(selected, rest="TUMBLE(60 SECONDS)"):
    return f"INSERT INTO out SELECT {selected} FROM TEMP GROUP BY {rest}"


@pytest.mark.parametrize("n", [1, 10, 1000, 30_000])
def test_distinct(rig, n):
    rig.start(
        window("approx_count_distinct(sensor) AS a, approx_count_distinct(celsius, .05) AS b")
    )
    feed(rig, [(i % n, f"s{i % n}") for i in range(n + 500)])
    ((a, b),) = rig.end().rows("a", "b")
    assert abs(a - n) <= 0.03 * n
    assert abs(b - n) <= 0.15 * n


def test_percentiles(rig):
    rng = random.Random(1)
    values = sorted([rng.choice([-1, 1, 1]) * rng.lognormvariate(0, 5) for _ in range(4999)] + [0])
    fractions = [0, 0.07, 0.3, 0.5, 0.99, 1]
    names = [f"p{i}" for i in range(len(fractions))]
    calls = (f"approx_percentile(celsius, {f}) AS p{i}" for i, f in enumerate(fractions))
    rig.start(window(", ".join(calls)))
    feed(rig, [(value, "a") for value in values] + [("", "a")])
    exact = [values[max(math.ceil(round(f * len(values), 6)) - 1, 0)] for f in fractions]
    assert rig.end().rows(*names) == [pytest.approx(exact, rel=0.01, abs=2**-32)]


def test_percentile_out_of_range_is_null(rig):
    rig.start(window("sensor, approx_percentile(celsius, 1) AS p", "sensor, TUMBLE(1 SECOND)"))
    feed(rig, [("1e30", "huge"), ("-1e30", "low"), ("1e-30", "tiny"), ("", "none")])
    assert dict(rig.end().rows("sensor", "p")) == dict(huge=None, low=None, tiny=0, none=None)


def test_frequency(rig):
    keys = skewed(1, 5000)
    running = """INSERT INTO other SELECT sensor, approx_frequency(sensor, sensor, .01) OVER () AS n
        FROM TEMP"""
    rig.start(window("approx_frequency(sensor, 's3') AS n") + ";" + running)
    feed(rig, [(0, key) for key in keys])
    assert rig.end().rows("n") == [(keys.count("s3"),)]
    seen, n_far = Counter(), 0
    for total, (key, estimate) in enumerate(rig.rows("sensor", "n", stream="other"), 1):
        seen[key] += 1
        assert estimate >= seen[key]
        n_far += estimate - seen[key] > 0.01 * total
    assert seen == Counter(keys)
    assert n_far <= 0.01 * len(keys)


def test_top_k_over_hops(rig):
    rig.start(window("top_k(sensor, 70) AS key, estimate, margin", "HOP(2 SECONDS, 1 SECOND)"))
    hops = [skewed(2, 10_000), sorted(skewed(3, 10_000), reverse=True)]
    for second, keys in enumerate(hops):
        feed(rig, [(0, key) for key in keys], second)
    exact = Counter(hops[0] + hops[1])
    rows = [r[1:] for r in rig.end().rows("window_end", "key", "estimate", "margin") if r[0] == 2]
    assert len(rows) == 70
    assert [estimate for _, estimate, _ in rows] == sorted((row[1] for row in rows), reverse=True)
    assert all(0 <= estimate - exact[key] <= margin for key, estimate, margin in rows)
    assert min(exact[key] for key, _, _ in rows) == exact.most_common(70)[-1][1]


def test_top_k_by_group_with_having(rig):
    grouping = "sensor, TUMBLE(1 SECOND) HAVING estimate > 1"
    rig.start(window("sensor, top_k(celsius, 2) AS c, estimate, count(*) AS n", grouping))
    feed(rig, [(1, "a")] * 4 + [(2, "a")] * 3 + [(3, "a")] * 2 + [(7, "b")] * 2 + [(8, "b")])
    feed(rig, [("", "c")])
    expected = [("a", 1, 4, 9), ("a", 2, 3, 9), ("b", 7, 2, 3)]
    assert rig.end().rows("sensor", "c", "estimate", "n") == expected


def test_keys_that_surge_or_fall_silent(rig):
    grouping = "HOP(3 SECONDS, 1 SECOND) HAVING NOT partial"
    rig.start(window("top_changes(sensor, 0.3) AS key, estimate, margin", grouping))
    steady = skewed(4, 4000)
    for second, extra in enumerate([["old"] * 300, ["old"] * 500, ["new"] * 600]):
        feed(rig, [(0, key) for key in steady + extra], second)
    rows = rig.advance(3).rows("window_end", "key", "estimate", "margin")
    new, old = [row[1:] for row in rows if row[0] == 3]
    assert (new[0], old[0]) == ("new", "old")
    assert abs(new[1] - 600) <= new[2] < 20
    assert abs(old[1] + 400) <= old[2]

    rows = rig.advance(4).rows("window_end", "key", "estimate")
    fallen = {key: estimate for end, key, estimate in rows if end == 4}
    assert fallen["s0"] == pytest.approx(-steady.count("s0"), abs=5)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (window("top_k(sensor, 0)"), "k is whole, from 1"),
        (window("top_k(sensor, 2.5)"), "k is whole"),
        (window("top_k(sensor, 5) AS a, top_k(celsius, 5) AS b"), "one set of keys"),
        (window("top_k(sensor, 5) AS a", "TUMBLE(5 EVENTS)"), "window of time"),
        (window("top_changes(sensor, .1) AS a"), "HOP"),
        (window("count(*), estimate"), "top_k"),
        (window("approx_percentile(celsius, 99) AS p"), "fraction is from 0 to 1"),
        (window("approx_frequency(sensor, 3) AS n"), "column's type"),
        (window("last(celsius)") + " ACROSS SWITCHES", "no order"),
        (window("count(*)", "TUMBLE(5 EVENTS)") + " ACROSS SWITCHES", "no order"),
        ("INSERT INTO out SELECT * FROM TEMP ACROSS SWITCHES", "merges windows"),
        ("INSERT INTO out SELECT top_k(sensor, 1) OVER () AS a FROM TEMP", "window of time"),
        ("INSERT INTO out MONITOR max(celsius) > 1 FROM TEMP", "avg"),
        ("INSERT INTO out MONITOR avg(sensor) > 1 FROM TEMP", "number is needed"),
        ("INSERT INTO out MONITOR avg(celsius) > 'x' FROM TEMP", "plain number"),
        ("INSERT INTO out MONITOR var_pop(celsius) > -1 FROM TEMP", "above 0"),
    ],
)
def test_mistakes(text, complaint):
    with pytest.raises(BadInput, match=complaint):
        compile_module("test", HEAD + text)


def test_a_replay_is_the_whole_network(rig):
    monitor = "INSERT INTO other MONITOR avg(celsius) > 30 FROM TEMP PARTITION BY sensor"
    rig.start(f"{window('count(*) AS n, missing')} ACROSS SWITCHES; {monitor}")
    feed(rig, [(20, "a"), (39, "b"), (22, "a"), (23, "a"), (10, "c")])
    assert rig.end().rows("n", "missing", "partial") == [(5, 0, False)]
    assert rig.rows("value", "above", "sites", stream="other") == [(30.5, True, 2), (24, False, 3)]
