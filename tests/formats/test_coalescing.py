"""Packing events into fewer datagrams."""

from pathlib import Path

import pytest

from evs_tools import process
from evs_tools.replay import Replay
from ryu_app.errors import BadInput
from ryu_app.queries.compiler import compile_module
from ryu_app.queries.linker import Program
from tests.formats import wire
from tests.queries.rig import Rig

ALL = "INSERT INTO out SELECT * FROM s CONSUME"
PACKED = "WITH (coalesce = 100 MILLISECONDS, max_size = 64)"


def head(format="STATSD", stream=PACKED):
    return wire.head(f"s FORMAT {format} TYPES ALL", stream)


def test_up_to_a_size_or_a_delay(rig):
    rig.start(ALL, head())
    events = [b"metric:%d|c" % i for i in range(100, 112)]
    full = [b"\n".join(events[:5]), b"\n".join(events[5:10])]
    assert [len(each) for each in full] == [64, 64]
    assert wire.send(rig, *events, at=0.05) == ([], full)
    assert wire.wait(rig, 0.149) == []
    assert wire.wait(rig, 0.15) == [b"\n".join(events[10:])]
    assert wire.wait(rig, 10) == []


def test_each_sender_has_its_own(rig):
    rig.start(ALL, head())
    senders = [{"source": 1}, {"source": 2}, {"source": 1, "src": "10.1.1.9"}]
    packets = [wire.whole(b"m:%d|c\n" % i, **senders[i % 3]) for i in range(6)]
    assert wire.receive(rig, packets) == []
    assert [(d.source, d.payload) for d in wire.datagrams(wire.receive(rig, [b""], 1))] == [
        ("10.1.1.2:1", b"m:0|c\nm:3|c\n"),
        ("10.1.1.2:2", b"m:1|c\nm:4|c\n"),
        ("10.1.1.9:1", b"m:2|c\nm:5|c\n"),
    ]


def test_too_many_senders_lose_nothing(rig):
    rig.start(ALL, head())
    events = [b"m:%d|c" % port for port in range(1, 4200)]
    early = wire.receive(rig, [wire.whole(each, source=i + 1) for i, each in enumerate(events)])
    assert len(early) == len(events) - 4096
    assert wire.sort_out(early)[1] + wire.wait(rig, 1) == events


@pytest.mark.parametrize(
    "format, plain, odd",
    [
        ("STATSD", b"m:1|c", b"m:1|c|#" + b"x" * 64),
        ("STATSD", b"m:1|c", b"m:1|c\0"),
        ("CSV", b"1,2", b"\xef\xbb\xbf1,2"),
        ("JSON", b"{}", b'{\n"a":1}'),
        ("JSON", b"{}", b"[{}]"),
        ("INFLUX", b"m x=1 1", b"m x=1u 2"),
        ("INFLUX", b"m x=1 1", b"m x=1 2\r\n"),
        ("INFLUX", b"m x=1 1", b"m,a=1,a=2 x=1 2"),
    ],
)
def test_what_could_harm_others_goes_alone_and_in_order(rig, format, plain, odd):
    rig.start(ALL, head(format))
    got = wire.send(rig, plain, plain, odd, plain)[1] + wire.wait(rig, 1)
    assert got == [plain + b"\n" + plain, odd, plain]


def test_points_of_one_series_need_timestamps_to_share_a_datagram(rig):
    rig.start(ALL, head("INFLUX"))
    points = [b"m,a=1,b=2 x=1", b"m,a=2,b=1 x=2", b"m,b=2,a=1 x=3", b"m,a=1,b=2 x=4 17"]
    got = wire.send(rig, *points)[1] + wire.wait(rig, 1)
    assert got == [b"\n".join(points[:2]), b"\n".join(points[2:])]


def test_an_edit_loses_nothing(rig):
    rig.start(ALL, head())
    wire.send(rig, b"m:1|c")
    rig.apply(f"DROP FROM s WHERE value < 0; {ALL}", head())
    wire.send(rig, b"m:2|c")
    assert rig.texts() == []
    rig.apply(ALL, head(stream=""))
    assert rig.texts() == ["m:1|c", "m:2|c"]


@pytest.mark.parametrize("stop", ["exit", "SIGTERM"])
def test_a_clean_stop_sends_what_is_held(patched_build, stop):
    text = f"{ALL}; INSERT INTO out SELECT count(*) AS value FROM s GROUP BY TUMBLE(1 DAY)"
    with Replay(patched_build) as replay:
        rig = Rig(replay).start(text, head(stream="FORMAT STATSD WITH (coalesce = 1 HOUR)"))
        assert wire.send(rig, b"m:1|c", b"m:2|c") == ([], [])
        if stop == "exit":
            replay.switch.appctl("exit")
            process.wait_for(
                lambda: not Path(f"/proc/{replay.switch.pid}/fd/0").exists(), "its end"
            )
        else:
            replay.switch.stop()
        assert wire.sort_out(replay.sent())[1] == [b"m:1|c\nm:2|c", b"out:2|c"]


@pytest.mark.parametrize(
    "text, cause",
    [
        (head("EVNT") + ALL, "EVNT has one event to a datagram"),
        (head(stream="WITH (max_size = 9000)"), "max_size is a whole number from 64 to 8,192"),
        (
            f"{head()} CREATE STREAM b AT '{wire.OUT}'; INSERT INTO out, b SELECT * FROM s",
            "the stream out sends to 10.1.1.1:1001 too",
        ),
        (
            f"""{head()} CREATE SOURCE t FORMAT CSV AT '10.1.1.3:1';
            {ALL}; INSERT INTO out SELECT * FROM t""",
            "cannot mix formats",
        ),
    ],
)
def test_mistakes(text, cause):
    with pytest.raises(BadInput, match=f"^line 1, column .*{cause}"):
        Program([compile_module("test", text)])
