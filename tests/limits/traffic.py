"""The bounds that traffic can reach. Past each, what the switch cannot do is counted."""

import re

from evs_tools import frames
from evs_tools.replay import OUT, control
from evs_tools.scan import scan
from ryu_app.patterns.files import read_set
from tests.formats import wire
from tests.limits.table import check
from tests.queries.rig import frame

STATSD = wire.head("s FORMAT STATSD")
METRIC = b"m:1|c|#" + b"x" * 4000


@check("Types with a threshold of their own, in a gate", slow="all")
def types(lab, n):
    rig = lab.datapath.start("", flows=[f"udp,udp_dst=7,actions=mov_max:20,output:{OUT}"])
    events = [f"T{number},50" for number in range(n + 1)] + [f"T{n - 1},30", f"T{n},30"]
    rig.feed((0, frame(event, destination=7)) for event in events)
    assert rig.texts(None) == [*events[:-2], events[-1]]
    assert "untracked=2" in rig.switch.appctl("evs/show", "br0")


@check("All state in a switch", slow="all")
def state(lab, n):
    """Each key takes 1,310,720 bytes."""
    over = "approx_frequency(celsius, 1) OVER (PARTITION BY sensor)"
    rig = lab.datapath.start(f"DROP FROM TEMP QUALIFY {over} > 0")
    count = n // 1_310_720 + 1
    rig.feed((0, frame(f"TEMP,1,s{number}")) for number in range(count))
    used, budget = map(int, re.findall(r"(\d+) of (\d+)", rig.switch.appctl("evs/memory"))[0])
    assert n / 2 < used <= budget == n
    assert 0 < len(rig.texts(None)) == rig.counters()["overflowed"] < count / 2
    rig.start("")


@check("TCP streams that pattern sets follow")
def tcp_streams(lab, n):
    """A stream has eight places that it can take, so some give way before the table is full."""

    def evicted(count):
        path = lab.file()
        path.write_bytes(frames.pcap(frames.tcp(b"nee", 0, port) for port in range(count)))
        return scan(read_set(b"needle").signatures, [path]).totals["evicted"]

    assert evicted(n // 16) == 0
    assert n - 1 <= evicted(2 * n - 1) < 1.01 * n


@check("Nesting of a JSON event")
def json_nesting(lab, n):
    rig = lab.datapath.start("DROP FROM s", wire.head("s FORMAT JSON"))
    events = [b'{"a":' * depth + b"1" + b"}" * depth for depth in (n, n + 1)]
    assert wire.send(rig, *events) == ([events[1]], [])
    assert wire.counted(rig, "non_events") == 1


@check("A derived event")
def derived_event(lab, n):
    select = "SELECT payload AS a, payload AS b, sender_port AS c FROM s"
    rig = lab.datapath.start(f"INSERT INTO out {select}", wire.head("s FORMAT RAW"))
    payload = b"x" * ((n - len('{"a":"","b":"","c":9}')) // 2)
    derived = [each for port in (9, 10) for each in wire.send(rig, payload, source=port)[1]]
    assert [len(each) for each in derived] == [n]
    assert rig.replay.counters()["targets"][0]["unwritable"] == 1


@check("A key that `top_k` or `top_changes` lists")
def listed_key(lab, n):
    select = "SELECT top_k(sensor, 5) AS k, estimate FROM TEMP GROUP BY TUMBLE(1 DAY)"
    rig = lab.datapath.start(f"INSERT INTO out {select}")
    rig.send(*(f"TEMP,1,{key}" for key in ["a" * n, "b" * n + "1", *["b" * n + "2"] * 2])).end()
    assert sorted(rig.rows("k", "estimate")) == [("a" * n, 1), ("b" * n, 1), ("b" * n, 2)]


@check("Fragments of a datagram")
def fragments(lab, n):
    rig = lab.datapath.start("DROP FROM s", STATSD)
    whole, too_many = (wire.fragments(METRIC[: 8 * count - 8], count, 8) for count in (n, n + 1))
    assert (len(whole), len(too_many)) == (n, n + 1)
    assert wire.receive(rig, whole + too_many) == too_many
    assert wire.counted(rig, "unassembled") == 1


@check("Time for a datagram's fragments to arrive")
def fragments_time(lab, n):
    rig = lab.datapath.start("DROP FROM s", STATSD)
    prompt, late = wire.fragments(METRIC, 1), wire.fragments(METRIC, 2)
    assert wire.receive(rig, prompt[:-1] + late[:-1]) == []
    assert wire.receive(rig, prompt[-1:], n - 0.001) == []
    assert wire.receive(rig, [b""], n) == late[:-1]


@check("Incomplete datagrams on a bridge")
def incomplete(lab, n):
    rig = lab.datapath.start("DROP FROM s", STATSD)
    firsts = [wire.fragments(METRIC, number)[0] for number in range(n + 1)]
    assert wire.receive(rig, firsts[:n]) == []
    assert wire.receive(rig, firsts[n:]) == firsts[:1]
    assert wire.receive(rig, [b""], 2) == firsts[1:]


@check("Senders whose events are being coalesced for a consumer")
def senders(lab, n):
    head = wire.head("s FORMAT STATSD", "WITH (coalesce = 1 SECOND)")
    rig = lab.datapath.start("INSERT INTO out SELECT * FROM s CONSUME", head)
    packets = [wire.whole(b"m:%d|c" % port, source=port) for port in range(1, n + 2)]
    assert wire.receive(rig, packets[:n]) == []
    assert wire.sort_out(wire.receive(rig, packets[n:])) == ([], [b"m:1|c"])
    assert len(wire.wait(rig, 2)) == n


def _watch(lab, payloads):
    rig = lab.datapath.start("INSERT INTO out SELECT * FROM s", wire.head("s FORMAT RAW"))

    def ask(cursor):
        question = f"watch {wire.OUT} {cursor}"
        return control(rig.switch, "object/ask", kind="program", name="queries", question=question)

    cursor = ask(2**63)["next"]
    assert wire.send(rig, *payloads)[1] == payloads
    answer = ask(cursor)
    return [each["payload"].encode() for each in answer["datagrams"]], answer["missed"]


@check("Datagrams kept for `evs query watch`")
def watched(lab, n):
    payloads = [b"%d" % number for number in range(n + 1)]
    assert _watch(lab, payloads) == (payloads[1:], 1)


@check("A datagram that `evs query watch` shows")
def watched_size(lab, n):
    assert _watch(lab, [b"a" * n, b"b" * (n + 1)]) == ([b"a" * n, b"b" * n], 0)
