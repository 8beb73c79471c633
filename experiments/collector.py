"""What aggregating counters in the switch saves a real collector."""

import random
from collections import Counter

from evs_tools import process, traffic
from evs_tools.build import Variant, build
from evs_tools.client import Client
from evs_tools.testbeds.controller import controller
from evs_tools.testbeds.hosts import BROKER
from evs_tools.testbeds.namespaces import NamespaceTestbed
from experiments.framework import Figure, Result, Run, Sample, experiment, ratio
from experiments.rig.collectors import STATSD_PORT, collectd

N_COUNTERS = 100
ADDRESS = f"{BROKER.ip}:{STATSD_PORT}"
QUERIES = {
    "direct": "",
    "aggregated": f"""
        CREATE SOURCE metrics FORMAT STATSD AT '{ADDRESS}';
        CREATE STREAM collector FORMAT STATSD AT '{ADDRESS}' WITH (coalesce = 50 MILLISECONDS);
        INSERT INTO collector SELECT type, tags, sum(value) AS value FROM metrics
            WHERE kind = 'c' GROUP BY type, tags, TUMBLE(1 SECOND) CONSUME;""",
}


def measure(testbed: NamespaceTestbed, api: Client, setup: str, n_events: int) -> Sample:
    """Returns once collectd's totals are those that were sent."""
    from statsd import StatsClient

    rng = random.Random(0)
    events = [(f"hits{rng.randrange(N_COUNTERS)}", rng.randrange(1, 9)) for _ in range(n_events)]
    totals: Counter[str] = Counter()
    if QUERIES[setup]:
        api.call("PUT", "/queries/totals", content=QUERIES[setup])
    with collectd(testbed, interval=1) as collector:
        cpu, client = collector.cpu_seconds(), None
        for name, count in collector.paced(events):
            client = client or StatsClient(BROKER.ip, STATSD_PORT)
            client.incr(name, count)
            totals[f"derive-{name}"] += count
        assert client
        client.close()
        process.wait_for(lambda: collector.latest() == totals, "collectd to have the right totals")
        cpu, packets = collector.cpu_seconds() - cpu, collector.datagrams()
    if QUERIES[setup]:
        api.delete("/queries/totals")
    return {"setup": setup, "events": n_events, "packets": packets, "cpu_ms": cpu * 1000}


@experiment("A collector's load, with and without aggregation")
def command(run: Run) -> Result:
    """Packets and CPU time at collectd, with counters sent directly or summed in the switch.

    The statsd client library increments 100 counters, one datagram at a time, through AF_PACKET
    ports and at a pace that loses none. The switch sums them over one-second windows. collectd
    writes its totals every second, and a trial ends when they equal what was sent. Its CPU time
    is that of all its threads, writing included."""
    samples = []
    with (
        NamespaceTestbed(build(Variant.PATCHED), "afpacket") as testbed,
        controller(testbed) as api,
    ):
        traffic.introduce(testbed)
        for round_, setup in run.rounds(list(QUERIES), quick=2, full=7):
            samples.append(
                {"round": round_} | measure(testbed, api, setup, run.pick(50_000, 500_000))
            )
    ends = {"setup": "direct"}, {"setup": "aggregated"}
    return Result(
        samples,
        [
            Figure("Datagrams at collectd", "packets", "datagrams", x="events", log_y=True),
            Figure("collectd's CPU time", "cpu_ms", "ms", x="events"),
        ],
        summary={
            "times_fewer_packets": ratio(samples, "packets", *ends),
            "times_less_cpu": ratio(samples, "cpu_ms", *ends),
        },
        label="AF_PACKET",
    )
