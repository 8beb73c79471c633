"""Whether the summaries keep their bounds on a large skewed stream, and what an update costs."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evs_tools import frames
from evs_tools.build import Build, Variant, build
from evs_tools.replay import Clock, Replay
from experiments.dpdk_rig import (
    EVENT_LEN,
    EVENT_PORT,
    FORWARD,
    N_PACKETS,
    STOCK_RULE,
    DpdkRig,
    compare,
)
from experiments.framework import Figure, Result, Run, Sample, experiment, ratio
from experiments.rig.queries import Case, load
from ryu_app.queries.compiler import compile_module

Numbers = NDArray[np.int64]

N_EVENTS, N_KEYS = 10_000_000, 1_000_000
N_CHANGED = 10  # Keys that surge in the second half, and as many that fall silent.
FRACTIONS = (0.01, 0.5, 0.99, 0.9999)
START, HOP = 1_800_000_000 * 10**9, 60 * 10**9
_PER_DATAGRAM = 500

_WHOLE = "FROM m GROUP BY TUMBLE(2 MINUTES) HAVING NOT partial AND count(*) > 100000;"
_PERCENTILES = ", ".join(f"approx_percentile(value, {f}) AS p{i}" for i, f in enumerate(FRACTIONS))
TEXT = f"""
CREATE SOURCE m FORMAT STATSD AT '10.0.0.2:8125' VIRTUAL;
CREATE STREAM plain AT '10.1.1.1:1'; CREATE STREAM top AT '10.1.1.1:2';
CREATE STREAM changes AT '10.1.1.1:3'; CREATE STREAM asked AT '10.1.1.1:4';
INSERT INTO plain SELECT count(*) AS n, approx_count_distinct(type) AS keys, {_PERCENTILES} {_WHOLE}
INSERT INTO top SELECT top_k(type, 100) AS key, estimate, margin {_WHOLE}
INSERT INTO changes SELECT top_changes(type, 0.1) AS key, estimate, margin
    FROM m GROUP BY HOP(2 MINUTES, 1 MINUTE) HAVING NOT partial;
INSERT INTO asked SELECT type AS key, approx_frequency(type, type) OVER () AS estimate
    FROM m QUALIFY value = 0;
"""
UPDATES = {
    "distinct": "approx_count_distinct(sensor)",
    "percentile": "approx_percentile(celsius, 0.99)",
    "frequency": "approx_frequency(sensor, 's7')",
    "top-k": "top_k(sensor, 100)",
    "changes": "top_changes(sensor, 0.1)",
}


def _skewed(rng: np.random.Generator, n: int) -> Numbers:
    """Zipf's law, with an exponent of 1."""
    shares = np.cumsum(1 / np.arange(1, N_KEYS + 1))
    keys: Numbers = np.searchsorted(shares, rng.random(n) * shares[-1])
    return keys


def _metrics(keys: Numbers, values: Numbers, time: int) -> Iterator[tuple[int, bytes]]:
    blank = np.frombuffer(b"k000000:000000|ms\n", np.uint8)
    sixes = np.char.zfill(np.arange(10**6).astype("S6"), 6).view(np.uint8).reshape(-1, 6)
    lines = np.tile(blank, (len(keys), 1))
    lines[:, 1:7], lines[:, 8:14] = sixes[keys], sixes[values]
    for at in range(0, len(keys), _PER_DATAGRAM):
        yield time, frames.udp(lines[at : at + _PER_DATAGRAM].tobytes(), destination=8125)


def accuracy(ovs: Build, seed: int) -> tuple[dict[str, Any], list[str]]:
    """Returns the figures, and the bounds that were not kept."""
    rng, half = np.random.default_rng(seed), N_EVENTS // 2
    keys = _skewed(rng, N_EVENTS)
    keys[rng.choice(N_EVENTS, N_KEYS, replace=False)] = np.arange(N_KEYS)  # So that all occur.
    for rank in range(20, 20 + N_CHANGED):
        keys[half:][keys[half:] == rank] = 500_000 + rank
    values = np.clip(rng.lognormal(6, 1.5, N_EVENTS).astype(np.int64), 1, 999_999)
    asked = np.concatenate([np.arange(1000), rng.choice(np.arange(1000, N_KEYS), 4000, False)])

    got = defaultdict(list)
    with Replay(ovs) as replay:
        replay.set_clock(START, Clock.START)
        replay.load([compile_module("summaries", TEXT)])
        parts = (keys[:half], values[:half]), (keys[half:], values[half:]), (asked, asked * 0)
        for hop, part in enumerate(parts):
            for event in replay.feed(_metrics(*part, START + hop * HOP)):
                got[event.stream].append(json.loads(event.payload))

    def by_key(stream: str) -> dict[int, Any]:
        rows = (e for e in got[stream] if e.get("window_start", START / 1e9) == START / 1e9)
        return {int(each["key"][1:]): each for each in rows}

    counts = np.bincount(keys, minlength=N_KEYS)
    changes = counts - 2 * np.bincount(keys[:half], minlength=N_KEYS)
    ranks = [math.ceil(fraction * N_EVENTS) - 1 for fraction in FRACTIONS]
    percentiles, (plain,) = np.partition(values, ranks)[ranks], got["plain"]
    top, changed = by_key("top"), by_key("changes")
    excess = [each["estimate"] - 1 - counts[key] for key, each in by_key("asked").items()]
    planted = {offset + rank for offset in (0, 500_000) for rank in range(20, 20 + N_CHANGED)}
    found = {
        "events": plain["n"],
        "keys": int(np.count_nonzero(counts)),
        "top_100_recall": len(top.keys() & set(np.argsort(-counts)[:100].tolist())) / 100,
        "top_100_worst_error": max(int(abs(e["estimate"] - counts[k])) for k, e in top.items()),
        "frequency_worst_error": int(max(excess)),
        "frequency_bound": got["top"][0]["margin"],
        "distinct_error": abs(plain["keys"] / np.count_nonzero(counts) - 1),
        "percentile_worst_error": max(
            abs(plain[f"p{i}"] / x - 1) for i, x in enumerate(percentiles)
        ),
        "changes_found": len(planted & changed.keys()),
        "changes_spurious": len(changed.keys() - planted),
        "changes_worst_error": max(abs(e["estimate"] - changes[k]) for k, e in changed.items()),
        "changes_bound": next(iter(changed.values()))["margin"],
    }
    kept = {
        "count": found["events"] == N_EVENTS,
        "top-k": found["top_100_worst_error"] <= found["frequency_bound"],
        "frequency": len(excess) == len(asked)
        and 0 <= min(excess) <= max(excess) <= found["frequency_bound"],
        "distinct count": found["distinct_error"] <= 0.03,
        "percentile": found["percentile_worst_error"] <= 0.01,
        "change": found["changes_worst_error"] <= found["changes_bound"],
    }
    return found, [f"the {name} is outside its bound" for name, ok in kept.items() if not ok]


def _events(seed: int) -> list[bytes]:
    rng = np.random.default_rng(seed)
    pairs = zip(rng.lognormal(3, 1, N_PACKETS), _skewed(rng, N_PACKETS), strict=True)
    events = (f"EVNT,TEMP,{x:.2f},1,s{key},".ljust(EVENT_LEN, "7") for x, key in pairs)
    return [frames.udp(event.encode(), destination=EVENT_PORT) for event in events]


@experiment("Summaries")
def command(run: Run) -> Result:
    """Errors of the summaries on ten million skewed events, and the cycles of an update.

    A switch gets ten million StatsD timers over a million keys, drawn by Zipf's law with an
    exponent of 1, except that a million of them make each key occur. Ten keys fall silent halfway
    and ten take their place. All summaries have their default sizes. For the cycles, one polling
    core receives 16,384 frames of 74 bytes from the same distribution, which is all that the port
    holds, over and over, and forwards them; the stock switch redirects them."""
    summary, failures = accuracy(build(), 1)
    samples: list[Sample] = []
    for round_, _ in run.rounds([None], quick=1, full=5):
        packets = _events(round_)
        with DpdkRig(build(Variant.STOCK)) as stock, DpdkRig(build()) as evs:
            stock.load([STOCK_RULE, FORWARD], packets, warm_up=0.05)
            for name, call in UPDATES.items():
                text = f"""INSERT INTO out SELECT {call} AS x FROM TEMP
                    GROUP BY HOP(3000 DAYS, 1500 DAYS)"""
                load(evs, Case(name, text.strip), packets)
                readings = compare([stock, evs], 5, 0.05)
                samples += [
                    {"round": round_, "case": name, "setup": setup, **reading._asdict()}
                    for setup, reading in zip(("stock", "EVS"), readings, strict=True)
                ]
    for name in UPDATES:
        ours, theirs = ({"case": name, "setup": setup} for setup in ("EVS", "stock"))
        summary[f"{name} cycles"] = ratio(samples, "cycles", ours, theirs)
    figure = Figure("Cycles per event", y="cycles", unit="cycles an event")
    return Result(samples, [figure], summary, "DPDK, one core", failures=failures)
