"""Two polling threads, each with a queue that receives as fast as it can."""

import random
from collections import defaultdict
from json import loads

import pytest

from evs_tools import frames, pmd, process, replay
from evs_tools.replay.capture import Reassembler
from experiments.dpdk_rig import IN, OUT, DpdkRig
from ryu_app.queries.compiler import compile_module
from ryu_app.queries.linker import KIND, NAME, Program
from tests.queries import generate, oracle
from tests.queries.rig import frame
from tests.queries.test_random import approximately, in_order

N_EVENTS = 30_000
FOREVER = "TUMBLE(3660 DAYS)"


def install(switch, text):
    program = Program([compile_module("test", text)])
    replay.install(switch, program, lambda _: b"\2" * 6, [f"priority=1,udp,actions={OUT}"])


def run_frames(build, text, shares, n_events):
    """Gives each thread its share of frames, edits the queries meanwhile, and returns the frames
    that come out. `text` declares the source E, with a column `id`."""
    with DpdkRig(build, n_threads=2) as rig:
        switch, output = rig.switch, rig.switch.rundir / "out.pcap"
        inputs = [switch.rundir / f"{queue}.pcap" for queue in (0, 1)]
        for file in inputs:
            file.write_bytes(frames.pcap([]))
        queues = ",".join(f"rx_pcap={file}" for file in inputs)
        pinning = 'other_config:pmd-rxq-affinity="0:{},1:{}"'.format(*rig.cores)
        switch.vsctl(
            *rig.port(IN, "net_pcap", queues, "options:n_rxq=2", pinning),
            *rig.port(OUT, "net_pcap", f"tx_pcap={output}"),
        )
        install(switch, text)

        # A new port is polled before the bridge knows it, so the events wait for it to restart.
        for share, file in zip(shares, inputs, strict=True):
            file.unlink()
            file.write_bytes(frames.pcap(share))
        switch.vsctl("--no-wait", "set", "Interface", f"p{IN}", "options:n_rxq_desc=1024")

        def edit_and_count():
            install(switch, f"{text} DROP FROM E WHERE id = {random.uniform(-9, -1)}")
            shown = replay.control(switch, "object/show", kind=KIND, name=NAME, limit=1)
            return shown["listeners"][0]["events"] == n_events

        process.wait_for(edit_and_count, "the events")
        assert sorted(each.packets for each in pmd.work(switch)) == sorted(map(len, shares))
        switch.appctl("exit")
        process.wait_for(lambda: not (switch.rundir / "ovs-vswitchd.pid").exists(), "the exit")
        return frames.unpack_records(output.read_bytes())


def run(build, statements, events):
    """The threads get alternate events. Each statement has "{}" for a stream of its own."""
    streams = (f"CREATE STREAM s{i} AT '10.1.1.1:{1000 + i}';" for i in range(len(statements)))
    texts = (each.replace("{}", f"s{i}") + ";" for i, each in enumerate(statements))
    text = "".join([generate.SOURCE, *streams, *texts])
    shares = [list(map(frame, events[queue::2])) for queue in (0, 1)]
    by_stream = defaultdict(list)
    for each in Reassembler().datagrams(run_frames(build, text, shares, len(events))):
        by_stream[int(each.destination[-4:]) - 1000].append(each.payload)
    return by_stream


@pytest.mark.parametrize("seed", range(2))
def test_two_threads_agree_with_sqlite_and_the_model(dpdk_build, seed):
    rng = random.Random(seed)
    events, rows = zip(*(generate.event(rng, i, big=False) for i in range(N_EVENTS)), strict=True)
    wheres = [generate.sql("{} AND n = 3", generate.predicate(rng, 2)) for _ in range(20)]
    totals = "count(*) AS a, sum(x) AS b, min(t) AS c, max(y) AS d, stddev(y) AS e"
    keys = ["s", "n", "x", "s, b", "id % 999"] * 8
    statements = [f"INSERT INTO {{}} SELECT * FROM E WHERE {where.ours}" for where in wheres]
    statements += [
        f"INSERT INTO {{}} SELECT {key.replace(',', ' AS j,')} AS k, {totals} FROM E "
        f"GROUP BY {key}, {FOREVER}"
        for key in keys
    ]
    statements += [
        "INSERT INTO {} SELECT s, row_number() OVER (PARTITION BY s) AS v FROM E",
        "INSERT INTO {} SELECT id FROM E QUALIFY changed(y, 9) OVER (PARTITION BY id % 2, s)",
        "INSERT INTO {} SELECT count(*) AS n FROM E GROUP BY s, TUMBLE(5 MILLISECONDS)",
        "INSERT INTO {} SELECT count(*) AS n FROM E GROUP BY HOP(6 MILLISECONDS, 2 MILLISECONDS)",
        "INSERT INTO {} SELECT count(*) AS n FROM E GROUP BY s, TUMBLE(7 EVENTS)",
    ]
    out = run(dpdk_build, statements, events)

    rows = [row | {"at": 0, "queue": row["id"] % 2} for row in rows]
    db = oracle.database(rows)
    for i, where in enumerate(wheres):
        ids = [int(payload.split(b",")[2]) for payload in out[i]]
        for queue in 0, 1:
            selected = db.execute(f"SELECT id FROM E WHERE {where.sqlite} AND id % 2 = {queue}")
            assert [(each,) for each in ids if each % 2 == queue] == selected.fetchall()
    expected = {
        key: db.execute(f"SELECT {key}, {totals} FROM E GROUP BY {key}").fetchall()
        for key in set(keys)
    }
    for i, key in enumerate(keys, len(wheres)):
        got = [tuple(loads(payload).values())[:-3] for payload in out[i]]
        n_keys = key.count(",") + 1
        assert in_order(got, n_keys) == approximately(in_order(expected[key], n_keys))

    first = len(wheres) + len(keys)
    numbered, changes, tumbling, hopping, counted = (
        [loads(payload) for payload in out[first + i]] for i in range(5)
    )
    numbers = db.execute("SELECT s, row_number() OVER (PARTITION BY s) FROM E")
    assert in_order([(each["s"], each["v"]) for each in numbered], 2) == in_order(numbers, 2)
    assert sorted(each["id"] for each in changes) == sorted(
        row["id"]
        for own in oracle.by_key(rows, ["queue", "s"])
        for row, reports in zip(own, oracle.changed(own, "y", 9, 0), strict=True)
        if reports
    )
    sums = [sum(each["n"] for each in results) for results in (tumbling, hopping, counted)]
    assert sums == [N_EVENTS, 3 * N_EVENTS, N_EVENTS]
