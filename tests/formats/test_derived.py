"""Derived events in each format, and the meaning of StatsD's kinds."""

import csv
import io
import json

import pytest

from ryu_app.errors import BadInput
from ryu_app.queries.compiler import compile_module
from tests.formats import references, wire

SOURCE = "s (host TEXT, note TEXT, x FLOAT, n INT, up BOOL) FORMAT JSON"
METRICS = wire.head("s (host TEXT) FORMAT STATSD", "FORMAT STATSD")
AWKWARD = ['a,b c=d"e', "x\ny:1|c\r\nz value=1", "é€😀", "C:\\dir\\", "\\,\\ ", " #|@ "]


def derive(rig, stream, selected, *events):
    rig.start(f"INSERT INTO out SELECT {selected} FROM s", wire.head(SOURCE, stream))
    return [each.decode() for each in wire.send(rig, *(json.dumps(e).encode() for e in events))[1]]


def aggregate(rig, text, *lines, head=METRICS):
    rig.start(text, head)
    passed, _ = wire.send(rig, "\n".join(lines).encode())
    return b"".join(passed).decode(), b"\n".join(wire.wait(rig, 1)).decode().split("\n")


def test_influx(rig):
    stream, event = (
        "FORMAT INFLUX WITH (tags = 'host')",
        {"host": "h", "x": 2.0, "n": 3, "up": True},
    )
    assert derive(rig, stream, "x, n, up, note, host", event, {"note": ""}, {"host": "h"}) == [
        "out,host=h x=2,n=3i,up=true",
        'out note=""',
    ]
    assert rig.replay.counters()["targets"][0]["unwritable"] == 1
    assert derive(rig, stream, "'m' AS type, host, x, n AS time", event) == ["m,host=h x=2 3"]
    assert derive(rig, stream, "host, n, x AS time", event) == ["out,host=h n=3i 2000000000"]


def test_a_window_in_influx(rig):
    text = "INSERT INTO out SELECT host, avg(x) AS mean FROM s GROUP BY host, TUMBLE(1 SECOND)"
    head = wire.head(SOURCE, "FORMAT INFLUX")
    assert aggregate(rig, text, '{"host":"h","x":1}', '{"host":"h","x":2}', head=head)[1] == [
        "out,host=h mean=1.5,window_start=1800000000,window_end=1800000001,partial=false"
    ]


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text(rig, text):
    event = {"host": text, "note": text, "x": 1}
    (line,) = derive(rig, "FORMAT JSON", "host, note, x", event)
    assert json.loads(line) == event

    (line,) = derive(rig, "FORMAT CSV", "host, n, note, x", event)
    assert list(csv.reader(io.StringIO(line, newline=""))) == [[text, "", text, "1"]]

    (line,) = derive(rig, "FORMAT INFLUX WITH (tags = 'host')", "host, note, x", event)
    tag = text.replace("\n", "\\n").replace("\r", "_") + " " * text.endswith("\\")
    assert references.influx_line(line) == [
        {"type": "out", "host": tag, "note": text, "x": "1", "time": None}
    ]

    (line,) = derive(rig, "FORMAT STATSD", "host AS type, note, x AS value", event)
    (metric,) = references.statsd_line(line)
    assert "\n" not in line and (metric["value"], metric["kind"]) == ("1", "g")
    for written in metric["type"], metric["note"]:
        assert all(ours in (theirs, "_") for ours, theirs in zip(written, text, strict=True))


def test_counters_make_up_for_sampling(rig):
    lines = "a:1|c", "a:2|c|@0.1", "a:5|c|#k:v", "b:1:2|c|@0.5", "a:9|ms"
    for total in "sum(value)", "sum(value / rate)":
        text = f"""INSERT INTO out SELECT type, tags, {total} AS value FROM s WHERE kind = 'c'
            GROUP BY type, tags, TUMBLE(1 SECOND) CONSUME"""
        assert aggregate(rig, text, *lines) == ("a:9|ms", ["a:21|c", "a:5|c|#k:v", "b:6|c"])


def test_counts_and_means_make_up_for_sampling(rig):
    lines = "t:10|ms", "t:40|ms|@0.25", "t:+1|g|@0.5"
    for selected, expected in [
        ("count(*) AS n, count(value) AS valued", "t.n:7|c\nt.valued:5|c"),
        ("count(rate) AS value", "t:3|c"),
        ("avg(value) AS a, sum(value) / count(value) AS b", "t.a:34|g\nt.b:34|g"),
    ]:
        text = f"INSERT INTO out SELECT type, {selected} FROM s GROUP BY type, TUMBLE(1 SECOND)"
        assert aggregate(rig, text, *lines)[1] == expected.split()


GAUGES = """INSERT INTO out SELECT type, last(value) AS value, sum(delta) AS delta FROM s
    WHERE kind = 'g' GROUP BY type, TUMBLE(1 SECOND) CONSUME"""


def test_a_signed_gauge_is_a_change(rig):
    lines = "a:+9|g", "a:10|g", "a:-3|g", "b:+5|g", "b:-1|g", "c:-2|g", "d:1|g", "d:-4|g"
    assert aggregate(rig, GAUGES, *lines)[1] == ["a:7|g", "b:+4|g", "c:-2|g", "d:0|g", "d:-3|g"]
    rig.start("DROP FROM s WHERE value < 0", METRICS)
    assert wire.send(rig, b"a:-3|g\na:-3|c")[0] == [b"a:-3|g\n"]


def test_a_gauge_follows_changes_from_pane_to_pane(rig):
    rig.start(GAUGES.replace("TUMBLE(1 SECOND)", "HOP(2 SECONDS, 1 SECOND)"), METRICS)
    wire.send(rig, b"a:10|g")
    assert wire.send(rig, b"a:+1|g", at=1)[1] + wire.wait(rig, 2) == [b"a:10|g", b"a:11|g"]


def test_datadog_has_negative_gauges(rig):
    format = "FORMAT STATSD WITH (signed_gauges = 'value')"
    head = wire.head(f"s {format}", format)
    assert aggregate(rig, GAUGES, "a:10|g", "a:-3|g", head=head)[1] == ["a:-3|g"]


def test_sets_keep_their_members(rig):
    text = """INSERT INTO out SELECT type, member FROM s WHERE kind = 's'
        GROUP BY type, member, TUMBLE(1 SECOND) CONSUME"""
    lines = "u:ann|s", "u:7|s", "u:ann|s", "u:07|s"
    assert aggregate(rig, text, *lines) == ("", ["u:ann|s", "u:7|s", "u:07|s"])


def test_timers_keep_their_samples_or_become_gauges(rig):
    rig.start("INSERT INTO out SELECT type, kind, rate, host, value FROM s", METRICS)
    assert wire.send(rig, b"t:1.5|ms|@0.1|#x,host:h")[1] == [b"t:1.5|ms|@0.1|#host:h"]
    text = """INSERT INTO out SELECT type, avg(value) AS mean, max(value) AS upper FROM s
        GROUP BY type, TUMBLE(1 SECOND)"""
    assert aggregate(rig, text, "t:1|ms:4|ms")[1] == ["t.mean:2.5|g", "t.upper:4|g"]


@pytest.mark.parametrize(
    "format, selected, cause",
    [
        ("STATSD", "type", "needs a value"),
        ("STATSD", "sum(value) AS a, max(value) AS b", "different kinds"),
        ("STATSD", "'x' AS kind, max(value) AS value", "is no kind"),
        ("STATSD", "last(value) AS value", r"select sum\(delta\) AS delta"),
        ("STATSD", "sum(value) AS value, min(rate) AS rate", "remove rate"),
        ("INFLUX", "count(*) AS type", "type is a text"),
        ("INFLUX WITH (tags = 'hots')", "count(*) AS n", 'has the tag "hots"'),
        ("CSV WITH (delimiter = '.')", "type", "delimiter is a space"),
        ("JSON WITH (type = 'a..b')", "type", "type is a path"),
    ],
)
def test_mistakes(format, selected, cause):
    text = f"INSERT INTO out SELECT {selected} FROM s GROUP BY type, TUMBLE(1 SECOND)"
    with pytest.raises(BadInput, match=f"^line 1, column .*{cause}"):
        compile_module("test", wire.head("s FORMAT STATSD", f"FORMAT {format}") + text)
