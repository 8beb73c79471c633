"""`evs replay` and `evs query explain`, and the worked examples."""

import json
import struct

import pytest

from evs_tools import frames
from evs_tools.process import CommandError
from evs_tools.replay import Clock
from tests.controller.rig import evs
from tests.queries.examples import examples
from tests.queries.rig import EPOCH, HEAD, frame

TEXT = f"""{HEAD} DROP FROM TEMP WHERE celsius < -40;
INSERT INTO out SELECT * FROM TEMP WHERE celsius >= 80 CONSUME;
INSERT INTO other SELECT count(*) AS n FROM TEMP GROUP BY TUMBLE(1 MINUTE);"""
SCRIPT = [(1, "TEMP,20"), (2, "TEMP,-50"), (3, "TEMP,90,é"), (2, "HUM,1"), (86400, "TEMP,21")]


def pcap(script):
    timed = [(time, frame(each) if isinstance(each, str) else each) for time, each in script]
    records = (struct.pack("<4I", EPOCH + t, 0, len(f), len(f)) + f for t, f in timed)
    return frames.pcap([]) + b"".join(records)


@pytest.fixture
def replay(tmp_path, patched_build):
    def run(text, capture, *args):
        (tmp_path / "rules.sql").write_text(text)
        (tmp_path / "in.pcap").write_bytes(capture)
        output = evs("replay", "rules.sql", "in.pcap", *args, cwd=tmp_path)
        return [(each["stream"], each["payload"]) for each in map(json.loads, output.splitlines())]

    return run


def test_replay(replay):
    def count(n, start):
        bounds = f'"window_start":{EPOCH + start},"window_end":{EPOCH + start + 60}'
        return "other", f'{{"n":{n},{bounds},"partial":false}}'

    assert replay(TEXT, pcap([*SCRIPT, (86401, frames.tcp(b"EVNT,TEMP,1"))])) == [
        (None, "EVNT,TEMP,20"),
        ("out", "EVNT,TEMP,90,é"),
        (None, "EVNT,HUM,1"),
        count(2, 0),
        (None, "EVNT,TEMP,21"),
        count(1, 86400),
    ]


def test_a_capture_of_many_batches_comes_out_whole_and_in_order(replay):
    events = [f"TEMP,{number % 100},{number:0500}" for number in range(6000)]
    text = f"{HEAD} INSERT INTO out SELECT * FROM TEMP WHERE celsius >= 80 CONSUME"
    assert replay(text, pcap(enumerate(events))) == [
        ("out" if number % 100 >= 80 else None, f"EVNT,{event}")
        for number, event in enumerate(events)
    ]


def test_pattern_sets(replay, tmp_path):
    text = HEAD + "DROP FROM TEMP WHERE payload MATCHES 'noise'"
    with pytest.raises(CommandError, match="add --patterns noise=FILE"):
        replay(text, pcap(SCRIPT))
    (tmp_path / "list").write_text("P,2\n,90\n")
    kept = replay(text, pcap(SCRIPT), "--patterns", "noise=list")
    assert kept == [(None, "EVNT,TEMP,-50"), (None, "EVNT,HUM,1")]


def test_bad_input(replay):
    with pytest.raises(CommandError, match="declares no source"):
        replay("-- Nothing yet\n", pcap(SCRIPT))
    with pytest.raises(CommandError, match="not a pcap or pcapng file"):
        replay(TEXT, b"EVNT,TEMP,1\n" * 9)
    with pytest.raises(CommandError, match="after packet 4: truncated"):
        replay(TEXT, pcap(SCRIPT)[:-5])
    with pytest.raises(CommandError) as error:
        replay(TEXT.replace("celsius <", "celsus <"), pcap(SCRIPT))
    assert error.value.stderr.splitlines() == [
        'Error: rules.sql: line 5, column 23: unknown column "celsus"; did you mean "celsius"?',
        "   DROP FROM TEMP WHERE celsus < -40;",
        "                        ^",
    ]


def test_explain():
    plan = json.loads(evs("query", "explain", "--json", "-", input=TEXT))
    assert [each["operator"] for each in plan["statements"]] == ["filter", "filter", "time window"]
    assert "nw_dst=10.1.1.3,nw_proto=17,udp_dst=9877,actions=query:" in plan["flows"][0]


@pytest.mark.parametrize("example", list(examples()), ids=lambda example: example.title)
def test_worked_example(rig, example):
    rig.start(example.text, head="", at=-EPOCH)
    packets = [(round(time * 1000) * 10**6, frame(text.encode())) for time, text in example.inputs]
    events = list(rig.replay.feed(packets))
    rig.replay.set_clock(0, Clock.END)
    events += rig.replay.collect()
    assert [(event.stream, event.payload.decode()) for event in events] == example.outputs
