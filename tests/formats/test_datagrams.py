"""Datagrams with several events, and the many ways to write one event."""

import json
import random

import pytest

from ryu_app.queries.formats import FORMATS
from tests.formats import wire
from tests.queries.rig import SOURCE

SOURCES = {
    "STATSD": "s (host TEXT) FORMAT STATSD",
    "INFLUX": "s (host TEXT, value FLOAT) FORMAT INFLUX",
    "JSON": "s (host TEXT, value FLOAT) FORMAT JSON",
    "CSV": "s (host TEXT, value FLOAT) FORMAT CSV",
}
LINES = {
    "STATSD": "s:{value}|c|#host:{host}",
    "INFLUX": "s,host={host} value={value}",
    "JSON": '{{"host":"{host}","value":{value}}}',
    "CSV": "{host},{value}",
}
JUNK = {"STATSD": "_sc|up|0", "INFLUX": "s value=", "JSON": '{"value":1,}', "CSV": '"a"b,1'}
MOVE = "INSERT INTO out SELECT * FROM s WHERE value >= 80 CONSUME"

SPELLINGS = {
    "STATSD": [
        *(f"s:{n}|c|#host:é" for n in ("80", "80.0", "8e1", "+80", "080", ".8E2", "80.")),
        "s:80|ms|@0.5|#a:b,host:é,hostname:x|c:id",
        "s:80|g|#host:é,z|@1",
        " s: 80 |c|#z, host:é \r\n\r\n",
        "\ufeffs:80|c|#host:é\0",
    ],
    "INFLUX": [
        *(f"s,host=é value={n}" for n in ("80", "80.0", "8e1", "80i", "80u", "080", ".8E+2")),
        's,a\\ value\\=1=x\\,host\\=y,host=é note="value=1\\"\n,",value=80 17',
        "s,dir=C:\\\\ ,host=é value=80",
        's value=80,host="é"',
        "  s,host=é   value=80   17 \r\n\r\n",
        "\ufeffs,host=é value=80\0",
    ],
    "JSON": [
        *(f'{{"host":"é","value":{n}}}' for n in ("80", "80.0", "8e1", "800E-1", '"80"')),
        '{"value":80,"host":"\\u00e9"}',
        '{"\\u0076alue":80,"x":{"value":1},"y":["value",1],"z":"\\"value\\":1","host":"é"}',
        '{"value":1,"value":80,"host":"é"}',
        '{\r\n  "host" : "é" ,\r\n\t"value" : 80\r\n}\r\n\r\n',
        '[ {"host":"é","value":80} ]',
        '\ufeff{"host":"é","value":80}\0',
    ],
    "CSV": [
        *(f"é,{n}" for n in ("80", "80.0", "8e1", "+80", '"80"')),
        ' "é" , 80 ,more\r\n\r\n',
        "\ufeffé,80\0",
    ],
}


@pytest.mark.parametrize("format", SOURCES)
def test_spelling_does_not_change_a_verdict(rig, format):
    payloads = [each.encode() for each in SPELLINGS[format]]
    rig.start("DROP FROM s WHERE value = 80 AND host = 'é'", wire.head(SOURCES[format]))
    assert wire.send(rig, *payloads) == ([], [])
    rig.start("DROP FROM s WHERE value <> 80 OR host <> 'é'", wire.head(SOURCES[format]))
    assert wire.send(rig, *payloads) == (payloads, [])


@pytest.mark.parametrize("v6", [False, True])
@pytest.mark.parametrize("format", SOURCES)
def test_survivors_keep_their_bytes_and_order(rig, format, v6):
    ends = (wire.SOURCE6, wire.OUT6) if v6 else ()
    rig.start(MOVE, wire.head(SOURCES[format], "", *ends))
    rng, payloads, staying, moved, n_junk = random.Random(format), [], [], b"", 0
    for n_lines in [1, 2, 3, 20, 20, 20, 20, 63, 64, 65, 129, 300, 1, 1, 20] * 2:
        values = [rng.choice([None, *range(70, 90)]) for _ in range(n_lines)]
        lines = [LINES[format].format(host="h", value=v) if v else JUNK[format] for v in values]
        lines = [(line + rng.choice(["\n", "\r\n"])).encode() for line in lines]
        payloads.append(b"".join(lines))
        staying.append(b"".join(x for x, v in zip(lines, values, strict=True) if (v or 0) < 80))
        moved += b"".join(x for x, v in zip(lines, values, strict=True) if (v or 0) >= 80)
        n_junk += values.count(None)

    packets = [wire.whole(each, **(wire.V6 if v6 else {})).hex() for each in payloads]
    for _ in range(2):  # The second time the datapath has a flow, and takes them as one batch.
        rig.switch.appctl("netdev-dummy/receive", "p1", *packets)
        passed, got = wire.sort_out(wire.receive(rig, [b""]))
        assert passed == [each for each in staying if each]
        assert b"".join(got) == moved
    assert wire.counted(rig, "non_events") == 2 * n_junk


@pytest.mark.parametrize(
    "format, start, item, separator, end",
    [
        ("STATSD", "t:", "{}", ":", "|d|@0.5|#host:h\r\n"),
        ("STATSD", "t:", "{}|ms|@0.5", ":", "\r\n"),
        ("JSON", "[", ' {{"value": {}}}', ",", "]\n"),
    ],
)
def test_events_that_share_a_line(rig, format, start, item, separator, end):
    def line(values):
        return (start + separator.join(map(item.format, values)) + end).encode() * bool(values)

    rig.start(MOVE, wire.head(SOURCES[format]))
    for bits in range(64):
        values = [80 + i if bits >> i & 1 else i for i in range(6)]
        halves = values[:3], values[3:]
        low = b"".join(line([v for v in half if v < 80]) for half in halves)
        high = b"".join(line([v for v in half if v >= 80]) for half in halves)
        expected = [low] * bool(low), [high] * bool(high)
        assert wire.send(rig, b"".join(map(line, halves))) == expected

    values = list(range(16, 144))
    assert wire.send(rig, line(values)) == ([line(values[:64])], [line(values[64:])])
    assert wire.send(rig, line(values[::-1])) == ([line(values[63::-1])], [line(values[:63:-1])])


@pytest.mark.parametrize(
    "format, payload",
    [
        ("STATSD", b"_e{5,4}:title|text|#a:1|c\n_sc|db|0|#a:1\ns:1|\ns:1|m\ns:1|c|@\ns:1|c|"),
        ("INFLUX", b'# s value=1\ns value=1 x\ns value=+1\ns,host=a\\ value=1\ns value="1'),
        ("JSON", b'{\n "a": oops,\n "b":\n  {"value": 1}\n}'),
        ("JSON", b'[{"value":1},2]\n{"value":1} x\n{"value":NaN}\n{"value":1'),
        ("JSON", b'{"a":' + b"[" * 64 + b"]" * 64 + b"}"),
        ("CSV", b'"a,1'),
        ("CSV", b""),
    ],
)
def test_what_cannot_be_parsed_goes_on(rig, format, payload):
    rig.start("DROP FROM s", wire.head(SOURCES[format]))
    assert wire.send(rig, payload) == ([payload], [])
    assert wire.counted(rig, "events") == 0
    assert bool(wire.counted(rig, "non_events")) == bool(payload)


@pytest.mark.parametrize("format", SOURCES)
def test_a_line_cut_short_does_not_hide_the_next(rig, format):
    good = LINES[format].format(host="h", value=80)
    short = {"INFLUX": 's value="', "CSV": '"'}.get(format, good[:3])
    rig.start(MOVE, wire.head(SOURCES[format]))
    assert wire.send(rig, f"{short}\n{good}".encode()) == ([f"{short}\n".encode()], [good.encode()])


def test_the_largest_datagram_of_the_smallest_events(rig):
    rig.start("DROP FROM s WHERE value = 1", wire.head("s (value INT) FORMAT CSV"))
    assert wire.send(rig, b"1\n2\n" * 16_000, b"," * 65_000)[0] == [b"2\n" * 16_000, b"," * 65_000]


def test_types_choose_the_source(rig):
    head = f"""
        CREATE SOURCE a (x INT) FORMAT JSON WITH (type = 'meta.kind') TYPES ('a') AT '{SOURCE}';
        CREATE SOURCE b (x INT PATH 'y[1]') FORMAT JSON WITH (type = 'meta.kind') TYPES ('b')
            AT '{SOURCE}';"""
    rig.start("DROP FROM a WHERE x = 1; DROP FROM b WHERE x = 2", head)
    events = [
        json.dumps({"meta": {"kind": kind}, "x": x, "y": [0, x]}).encode()
        for kind in "abc"
        for x in (1, 2)
    ]
    assert wire.send(rig, b"".join(events))[0] == [b"".join(events[i] for i in (1, 2, 4, 5))]

    source = "s (x INT, y INT) FORMAT CSV WITH (typed = TRUE, delimiter = '\\t') TYPES ('T')"
    rig.start("DROP FROM s WHERE x IS NULL AND y = 1", wire.head(source))
    assert wire.send(rig, b"T\t\t1\nT\t1\t1\nU\t\t1")[0] == [b"T\t1\t1\nU\t\t1"]


@pytest.mark.parametrize("format", SOURCES)
def test_state_and_windows(rig, format):
    text = """DROP FROM s QUALIFY NOT changed(value, 5) OVER (PARTITION BY host);
        INSERT INTO out SELECT host, max(value) AS top, count(*) AS n FROM s
        GROUP BY host, TUMBLE(1 SECOND)"""
    rig.start(text, wire.head(SOURCES[format]))
    readings = [("a", 1), ("b", 2), ("a", 3), ("a", 9), ("b", 4)]
    lines = [LINES[format].format(host=h, value=v).encode() + b"\n" for h, v in readings]
    assert wire.send(rig, b"".join(lines))[0] == [lines[0] + lines[1] + lines[3]]
    results = [(e["host"], e["top"], e["n"]) for e in map(json.loads, wire.wait(rig, 1))]
    assert results == [("a", 9, 2), ("b", 2, 1)]


@pytest.mark.parametrize(
    "format, payload, events",
    [
        ("STATSD", b"a:1|c\r\n\nb:2|c", [b"a:1|c", b"b:2|c"]),
        ("INFLUX", b'a x="1\n2"\nb x=1\n', [b'a x="1\n2"', b"b x=1"]),
        ("JSON", b'[{"a":1} , {}]{\n}\nbad\n{}', [b'{"a":1}', b"{}", b"{\n}", b"bad", b"{}"]),
        ("CSV", b'1,"a\n""b"\n2,5" nail\n3,"c"', [b'1,"a\n""b"', b'2,5" nail', b'3,"c"']),
    ],
)
def test_a_replay_shows_each_event(format, payload, events):
    assert FORMATS[format].events(payload) == events
