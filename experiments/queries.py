"""Cycles per event of queries on the DPDK datapath, beside a redirect on stock Open vSwitch."""

import random
from collections.abc import Iterator

import click

from evs_tools import frames
from evs_tools.build import Variant, build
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

THREE_TERMS = "celsius > 20 AND humidity < 85 AND sensor <> 's7'"
AVERAGE = """INSERT INTO out SELECT sensor, avg(celsius) AS mean FROM TEMP
    GROUP BY sensor, TUMBLE(3000 DAYS)"""
DEAD_BAND = "DROP FROM TEMP QUALIFY NOT changed(celsius, 10) OVER (PARTITION BY sensor)"
# The port cannot hold a million frames, so each of 16,000 sensors stands for 65 keys, at random.
SPREAD = """INSERT INTO out SELECT avg(celsius) AS mean FROM TEMP
    GROUP BY sensor + 16000 * floor(65 * random()), TUMBLE(3000 DAYS)"""
FEW, MANY = 10, 10_000  # Subscriptions.


def _subscriptions(n: int, n_streams: int) -> str:
    """Ranges of equal width, which share out the events between them."""
    edges = [f"{100 * i / n - 10:.2f}" for i in range(n + 1)]
    streams = (f"CREATE STREAM s{i} AT '10.1.1.1:{10000 + i}';" for i in range(n_streams))
    statements = (
        f"INSERT INTO s{i % n_streams} SELECT * FROM TEMP "
        f"WHERE celsius >= {edges[i]} AND celsius < {edges[i + 1]} CONSUME;"
        for i in range(n)
    )
    return "\n".join([*streams, *statements])


CASES = [
    Case("3 terms, drop", lambda: f"DROP FROM TEMP WHERE NOT ({THREE_TERMS})"),
    Case(
        "3 terms, redirect",
        lambda: f"INSERT INTO out SELECT * FROM TEMP WHERE {THREE_TERMS} CONSUME",
    ),
    Case("3 terms, copy", lambda: f"INSERT INTO out SELECT * FROM TEMP WHERE {THREE_TERMS}"),
    Case("average, 10,000 keys", lambda: AVERAGE, 10_000, 10_000),
    Case("dead band, 10,000 keys", lambda: DEAD_BAND, 10_000, 10_000),
    Case("average, 1,000,000 keys", lambda: SPREAD, 16_000, 1_000_000, numbered=True),
    Case(f"{FEW} subscriptions", lambda: _subscriptions(FEW, FEW)),
    Case(f"{MANY:,} subscriptions", lambda: _subscriptions(MANY, MANY)),
    Case(f"{MANY:,} subscriptions, {FEW} streams", lambda: _subscriptions(MANY, FEW)),
]


def _packets(rng: random.Random, case: Case) -> Iterator[bytes]:
    """Every sensor occurs, in random order."""
    sensors = [f"{'' if case.numbered else 's'}{i % case.n_sensors}" for i in range(N_PACKETS)]
    rng.shuffle(sensors)
    for sensor in sensors:
        celsius, humidity = rng.randrange(-1000, 9000) / 100, rng.randrange(1000) / 10
        event = f"EVNT,TEMP,{celsius},{humidity},{sensor},".ljust(EVENT_LEN, "7")
        yield frames.udp(event.encode(), destination=EVENT_PORT)


@experiment("Cycles per event of queries")
@click.option("--only", default="", metavar="TEXT", help="Run the cases whose names hold TEXT.")
def command(run: Run, only: str) -> Result:
    """Cycles per event of queries on the DPDK datapath, against the stock redirect.

    One polling core receives 16,384 different frames of 74 bytes from net_pcap, over and over, and
    sends to net_null. The stock switch redirects them all, and the two switches take turns on the
    core. For a million keys the query adds a random part to each sensor's number, at its own cost.
    The three terms select 59% of the events, at random. Windows and subscriptions see every event;
    a window's originals go on, and a subscription redirects its own, each to a port of its own
    unless the case says otherwise. Cycles are those of pmd-perf-show, and include the ports'
    own work."""
    cases = [case for case in CASES if only in case.name]
    if not cases:
        raise click.BadParameter(f"no case's name holds {only!r}", param_hint="--only")
    builds = build(Variant.STOCK), build(Variant.PATCHED)
    samples: list[Sample] = []
    bytes_per_key = {}
    for round_, _ in run.rounds([None], quick=1, full=5):
        with DpdkRig(builds[0]) as stock, DpdkRig(builds[1]) as evs:
            for case in cases:
                packets = list(_packets(random.Random(round_), case))
                stock.load([STOCK_RULE, FORWARD], packets, warm_up=0.05)
                if weight := load(evs, case, packets):
                    bytes_per_key[case.name] = weight
                readings = compare([stock, evs], run.pick(3, 5), 0.05)
                samples += [
                    {"round": round_, "case": case.name, "setup": setup, **reading._asdict()}
                    for setup, reading in zip(("stock", "EVS"), readings, strict=True)
                ]

    def ours(name: str) -> dict[str, str]:
        return {"case": name, "setup": "EVS"}

    summary: dict[str, object] = {
        case.name: ratio(samples, "cycles", ours(case.name), {"case": case.name, "setup": "stock"})
        for case in cases
    }
    few, many = f"{FEW} subscriptions", f"{MANY:,} subscriptions"
    if few in summary and many in summary:
        summary[f"{MANY:,} against {few}"] = ratio(samples, "cycles", ours(many), ours(few))
    summary["bytes_per_key"] = bytes_per_key
    figure = Figure("Cycles per event", y="cycles", unit="cycles an event")
    return Result(samples, [figure], summary=summary, label="DPDK, one core")
