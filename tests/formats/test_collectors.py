"""Unmodified client libraries, through the switch and its controller, to real collectors."""

import random
from contextlib import closing

import pytest
from datadog import DogStatsd
from hypothesis import given
from hypothesis import strategies as st
from influxdb import InfluxDBClient
from influxdb.line_protocol import make_lines
from statsd import StatsClient

from evs_tools import process
from evs_tools.testbeds.hosts import BROKER, SOURCE
from experiments import collector as experiment
from experiments.rig.collectors import INFLUX_PORT, STATSD_PORT, collectd, influxdb
from tests.controller.network import make_network
from tests.formats import wire
from tests.formats.test_derived import AWKWARD
from tests.formats.test_parsers import EXAMPLES, damage, influx_lines, randoms

STATSD, INFLUX = f"{BROKER.ip}:{STATSD_PORT}", f"{BROKER.ip}:{INFLUX_PORT}"
METRICS = f"""CREATE SOURCE metrics (env TEXT) FORMAT STATSD AT '{STATSD}';
    CREATE STREAM collector FORMAT STATSD AT '{STATSD}' WITH (coalesce = 50 MILLISECONDS);"""


@pytest.fixture(scope="module")
def net(patched_build):
    with make_network(patched_build) as network:
        yield network


@pytest.fixture(scope="module")
def database(net):
    with influxdb(net.testbed) as collector:
        yield collector


@pytest.fixture
def put(net):
    yield lambda text: net.api.call("PUT", "/queries/main", content=text)
    net.api.delete("/queries/main")


def on_source(net, make):
    with net.testbed.namespaces[SOURCE].entered():
        return closing(make())


def statsd(net, **options):
    return on_source(net, lambda: StatsClient(BROKER.ip, STATSD_PORT, **options))


def influx(net):
    return on_source(net, lambda: InfluxDBClient(BROKER.ip, use_udp=True, udp_port=INFLUX_PORT))


def settled(read, done):
    """Returns what `read` gives once that satisfies `done`."""
    return process.wait_for(lambda: done(found := read()) and found, "the collector's last values")


def test_collectd_holds_exactly_what_is_selected(net, put):
    put(f"{METRICS} DROP FROM metrics WHERE type LIKE 'debug.%' OR value > 900")
    rng, expected = random.Random(1), {}
    dog = DogStatsd(BROKER.ip, STATSD_PORT, disable_telemetry=True, origin_detection_enabled=False)
    with collectd(net.testbed) as collector, statsd(net, maxudpsize=4000) as client:
        for batch in collector.paced(range(3)):
            with client.pipeline() as pipeline, dog:  # The pipeline's datagrams are fragmented.
                for i in range(300):
                    name, value = (
                        f"{rng.choice(['app', 'debug'])}.m{batch}.{i}",
                        rng.randrange(1000),
                    )
                    (dog.gauge if i % 4 == 0 else pipeline.gauge)(name, value)
                    if name.startswith("app") and value <= 900:
                        expected[f"gauge-{name}"] = value
        dog.close_socket()
        assert settled(collector.latest, lambda found: len(found) >= len(expected)) == expected
    assert net.api.get("/queries/main")["sources"][0]["reassembled"] == 3


def test_counters_have_the_same_totals_from_fewer_packets(net):
    direct, summed = (experiment.measure(net.testbed, net.api, s, 3000) for s in experiment.QUERIES)
    assert direct["packets"] >= 3000 >= 20 * summed["packets"]


def test_every_kind_means_the_same_to_collectd(net, put):
    def run():
        random.seed(1)  # The client samples with this.
        with collectd(net.testbed) as collector, statsd(net) as client:
            for i in collector.paced(i for i in range(120) for _ in range(5)):
                [
                    lambda i: client.incr("sampled", 3, rate=0.25),
                    lambda i: client.gauge("level", i - 200 if i < 50 else 1, delta=i >= 50),
                    lambda i: client.gauge("change", -2, delta=True),
                    lambda i: client.timing("time", i * 1000),
                    lambda i: client.set(f"users{i % 3}", "ann"),
                ][i % 5](i)
            for _ in collector.paced([None]):
                client.incr("end")
            process.wait_for(lambda: "derive-end" in collector.latest(), "the last metric")
            n = len(collector.series()["derive-end"])
            process.wait_for(lambda: len(collector.series()["derive-end"]) > n + 10, "a second")
            series = collector.series()
        kept = {n: v[-1] for n, v in series.items() if n.startswith(("derive", "gauge"))}
        kept["gauge-time-count"] = sum(series["gauge-time-count"])
        kept["time"] = sum(v for v in series["latency-time-sum"] if v == v)
        return kept | {n: max(v) for n, v in series.items() if n.startswith("objects")}

    direct = run()
    window = "TUMBLE(100 MILLISECONDS) CONSUME"
    put(f"""{METRICS}
        INSERT INTO collector SELECT type, sum(value) AS value FROM metrics WHERE kind = 'c'
            GROUP BY type, {window};
        INSERT INTO collector SELECT type, last(value) AS value, sum(delta) AS delta FROM metrics
            WHERE kind = 'g' GROUP BY type, {window};
        INSERT INTO collector SELECT type, member FROM metrics WHERE kind = 's'
            GROUP BY type, member, {window};
        INSERT INTO collector SELECT * FROM metrics WHERE kind = 'ms' CONSUME;""")
    assert run() == direct
    assert (direct["gauge-change"], direct["gauge-time-count"], len(direct)) == (-240, 120, 9)


def test_influxdb_holds_exactly_what_is_selected(net, database, put):
    put(f"""CREATE SOURCE cpu (host TEXT, usage FLOAT) FORMAT INFLUX AT '{INFLUX}';
        DROP FROM cpu WHERE NOT (usage > 50 AND host LIKE 'db%')""")
    rng = random.Random(1)
    hosts = ["db 1,a=b", "dbé", "web"]
    rows = [(i + 1, rng.choice(hosts), rng.randrange(1000) / 10) for i in range(600)]
    note = 'usage=99, "x"'
    points = [
        {"measurement": "cpu", "time": t, "tags": {"host": h}, "fields": {"usage": u, "note": note}}
        for t, h, u in rows
    ]
    with influx(net) as client:
        for start, end in database.paced([(0, 1), (1, 20), (20, 200), (200, 600)]):
            client.write_points(points[start:end])
    expected = [(t, h, u) for t, h, u in rows if u > 50 and h != "web"]
    found = settled(lambda: database.points("cpu"), lambda found: len(found) >= len(expected))
    assert [(p["time"], p["host"], p["usage"]) for p in found] == expected


def test_a_tag_that_ends_in_a_backslash_is_judged(net, database, put):
    """InfluxDB refuses the line, and with it the datagram."""
    put(f"""CREATE SOURCE disk (path TEXT, free INT) FORMAT INFLUX AT '{INFLUX}';
        DROP FROM disk WHERE path LIKE 'C:%' AND free = 1""")
    points = [
        {"measurement": "disk", "tags": {"path": path}, "fields": {"free": 1}}
        for path in ("C:\\", "/")
    ]
    assert "unable to parse" in database.request("write", make_lines({"points": points[:1]})).text
    with influx(net) as client:
        client.write_points(points)
    assert [point["path"] for point in settled(lambda: database.points("disk"), bool)] == ["/"]


def test_coalescing_loses_no_point(net, database, put):
    put(f"""CREATE SOURCE m FORMAT INFLUX AT '{INFLUX}';
        CREATE STREAM db AT '{INFLUX}' WITH (coalesce = 500 MILLISECONDS);
        INSERT INTO db SELECT * FROM m CONSUME""")
    before = database.datagrams()
    refused = ["m,a=1,a=2 n=1i", "m n=1u", "m n=1i\r", "m n="]
    with influx(net) as client:
        for i in database.paced(range(400)):
            client.write_points([f"m,host=h{i % 20} n={i}i"], protocol="line")
            if i % 100 == 50:
                client.write_points([refused.pop()], protocol="line")
    found = settled(lambda: database.points("m"), lambda found: len(found) >= 400)
    assert sorted(point["n"] for point in found) == list(range(400))
    assert database.datagrams() - before < 200


def test_influxdb_takes_derived_events_as_they_are(net, database, put):
    put(f"""CREATE SOURCE s (text TEXT, n INT) FORMAT INFLUX AT '{INFLUX}';
        CREATE STREAM derived FORMAT INFLUX AT '{INFLUX}' WITH (tags = 'tag');
        INSERT INTO derived SELECT text AS tag, text, n FROM s CONSUME""")
    with influx(net) as client:
        for n, text in database.paced(enumerate(AWKWARD)):
            quoted = text.replace("\\", "\\\\").replace('"', '\\"')
            client.write_points([f's text="{quoted}",n={n}i'], protocol="line")
    found = settled(lambda: database.points("derived"), lambda found: len(found) >= len(AWKWARD))
    assert [(p["tag"], p["text"]) for p in sorted(found, key=lambda p: p["n"])] == [
        (text.replace("\n", "\\n").replace("\r", "_") + " " * text.endswith("\\"), text)
        for text in AWKWARD
    ]


def test_influxdb_can_parse_whatever_is_packed(rig, database):
    stream = "WITH (coalesce = 1 MILLISECOND, max_size = 8192)"
    head = wire.head("s FORMAT INFLUX TYPES ALL", stream)
    rig.start("INSERT INTO out SELECT * FROM s CONSUME", head)
    held = []

    @EXAMPLES
    @given(st.lists(influx_lines().map(str.strip), min_size=8, max_size=8), randoms)
    def run(lines, rng):
        lines += [damage(rng, each, ', ="\\i.e-#') for each in lines * 6]
        packets = [wire.whole(line.encode(), source=i + 1) for i, line in enumerate(lines)]
        wire.receive(rig, packets, at=len(held))
        held.append(wire.wait(rig, len(held) + 0.5))

    run()
    lines = [line for batch in held for line in batch]
    assert len(lines) > 200
    assert "unable to parse" not in database.request("write", b"\n".join(lines)).text
    assert "unable to parse" in database.request("write", b"m x=1u").text
