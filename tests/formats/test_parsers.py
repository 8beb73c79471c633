"""The engine's parsers against independent ones, on generated lines and on damaged ones."""

import csv
import io
import json

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.formats import references, wire

# A call to the switch takes a dozen lines, so a shrunk example is seldom much clearer.
EXAMPLES = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
TYPES = ("TEXT", "FLOAT", "INT", "BOOL")
KEYS = ["a", "b", "host", "é", "a b,c=d", "a_rather_long_name"]
NUMBERS = [
    *("0", "1", "-0", "7", "-12", "80.0", "8e1", "0.8E+2", "800e-1", "1.5", "-0.25", "1e999"),
    *("12345678", "123456789.125", "9007199254740993", "9223372036854775807", "1e-400"),
    *("9223372036854775808", "-9223372036854775808", "18446744073709551616"),
]
ODD_NUMBERS = ["+5", ".5", "5.", "007", "1e", "-", ".", "NaN", "Infinity", "0x10", "1_0", ""]

keys = st.sampled_from(KEYS)
texts = st.text('ab1 ,=:|#@"\\{}[]é€😀', max_size=20) | st.sampled_from(["true", "F", *NUMBERS])
numbers = st.sampled_from(NUMBERS * 4 + ODD_NUMBERS) | st.floats(-1e6, 1e6).map(repr)
padding = st.sampled_from(["", "", "", " ", "\t "])
randoms = st.randoms(use_true_random=True)


def damage(rng, line, alphabet):
    at = rng.randrange(len(line) + 1)
    return rng.choice(
        [line[:at], line[:at] + line[at + 1 :], line[:at] + rng.choice(alphabet) + line[at:]]
    )


def columns_of(paths):
    """Returns a column of each type for each of `paths`, by the names that references use."""
    return {
        f"c{i}{t}": (name, path, t) for i, (name, path) in enumerate(paths.items()) for t in TYPES
    }


def start(rig, format, columns, builtins):
    declared = ", ".join(f"{c} {t} PATH '{path}'" for c, (_, path, t) in columns.items())
    text = f"INSERT INTO out SELECT sender_port, {', '.join([*columns, *builtins])} FROM s"
    rig.start(text, wire.head(f"s ({declared}) FORMAT {format} TYPES ALL"))
    return {c: (name, t) for c, (name, _, t) in columns.items()} | {
        name: (name, t) for name, t in builtins.items()
    }


def compare(rig, columns, reference, lines):
    """Sends each line from a port of its own, and then those that are events all together."""
    expected = [
        [
            {c: references.convert(e.get(n), t) for c, (n, t) in columns.items()}
            for e in reference(line)
        ]
        for line in lines
    ]
    together = "\r\n\n".join(line for line, events in zip(lines, expected, strict=True) if events)
    payloads = [each.encode() for each in [*lines, together]]
    expected.append([event for events in expected for event in events])

    packets = [wire.whole(each, source=i + 1) for i, each in enumerate(payloads)]
    passed, derived = wire.sort_out(wire.receive(rig, packets))
    got = [[] for _ in payloads]
    for event in map(json.loads, derived):
        got[event.pop("sender_port") - 1].append(event)
    for payload, ours, theirs in zip(payloads, got, expected, strict=True):
        assert ours == theirs, payload
    assert passed == payloads
    return [bool(events) for events in expected]


def check(rig, columns, reference, line, alphabet):
    outcomes = []

    @EXAMPLES
    @given(st.lists(line, min_size=4, max_size=8), randoms)
    def run(lines, rng):
        lines += [damage(rng, each, alphabet) for each in lines * 3 if alphabet]
        outcomes.extend(compare(rig, columns, reference, lines))

    run()
    assert outcomes.count(True) > 200
    assert outcomes.count(False) > 100 or not alphabet


@st.composite
def statsd_lines(draw):
    def reading():
        kind = draw(st.sampled_from(["c", "g", "ms", "h", "d", "s"]))
        values = st.lists(numbers | st.just("+3"), min_size=1, max_size=3).map(":".join)
        rate = st.sampled_from(["", "", "|@0.1", "|@1", "|@.5e0", "|@0"])
        return f"{draw(padding)}{draw(texts if kind == 's' else values)}|{kind}{draw(rate)}"

    tags = draw(st.lists(st.tuples(keys, texts).map(":".join) | keys, max_size=4))
    return "".join(
        [
            draw(padding) + draw(st.sampled_from(["a.b", "é x", "_e{1,1}", "n,t=1", "n" * 70])),
            *(f":{reading()}" for _ in range(draw(st.sampled_from([1, 1, 1, 2])))),
            f"|#{','.join(tags)}" * bool(tags),
            draw(st.sampled_from(["", "", "|c:id", "|T1700000000"])) + draw(padding),
        ]
    )


def test_statsd(rig):
    builtins = dict.fromkeys(["type", "kind", "member", "tags"], "TEXT")
    builtins |= dict.fromkeys(["value", "delta", "rate"], "FLOAT")
    columns = start(rig, "STATSD", columns_of({key: key for key in KEYS}), builtins)
    check(rig, columns, references.statsd_line, statsd_lines(), ":|@#, 1c")


@st.composite
def influx_lines(draw):
    def name(strategy):
        return draw(strategy).replace(",", "\\,").replace(" ", "\\ ").replace("=", "\\=")

    strings = (texts | st.just("a\nb")).map(lambda t: json.dumps(t, ensure_ascii=False))
    values = st.one_of(
        numbers,
        st.tuples(st.sampled_from(NUMBERS), st.sampled_from("iu")).map("".join),
        strings,
        st.sampled_from(["t", "F", "true", "False", "TRUE", "tRUE"]),
    )
    paths = texts.filter(bool) | st.sampled_from(["C:\\\\", "\\\\a b\\\\"])
    tags = [f",{name(keys)}={name(paths)}" for _ in range(draw(st.integers(0, 3)))]
    fields = [f"{name(keys)}={draw(values)}" for _ in range(draw(st.integers(1, 3)))]
    time = draw(st.sampled_from(["", " 1700000000123456789", "  -5", " 9223372036854775807"]))
    measurement = draw(st.sampled_from(["cpu", "a=b", "é\\ x\\,y", "m" * 70]))
    space = draw(st.sampled_from([" ", " ", "  "]))
    return (
        f"{draw(padding)}{measurement}{''.join(tags)}{space}{','.join(fields)}{time}{draw(padding)}"
    )


def test_influx(rig):
    builtins = {"type": "TEXT", "time": "INT"}
    columns = start(rig, "INFLUX", columns_of({key: key for key in KEYS}), builtins)
    check(rig, columns, references.influx_line, influx_lines(), ', ="\\i.e-#')


@st.composite
def json_values(draw, opener=None, depth=0):
    def string(strategy):
        return json.dumps(draw(strategy), ensure_ascii=draw(st.booleans()))

    opener = opener or draw(st.sampled_from('1"w{[' if depth < 3 else '1"w'))
    if opener in "{[":
        items = [
            f"{string(keys | st.just('type'))}{draw(padding)}:" * (opener == "{")
            + draw(json_values(depth=depth + 1))
            for _ in range(draw(st.integers(0, 3)))
        ]
        text = opener + draw(padding) + ",".join(items) + {"{": "}", "[": "]"}[opener]
    elif opener == "w":
        text = draw(st.sampled_from(["true", "false", "null", '"\\ud83d"', '"\\/\\b\\u0000"']))
    else:
        text = draw(numbers) if opener == "1" else string(texts)
    return draw(padding) + text + draw(padding)


def test_json(rig):
    paths = {key: key for key in KEYS} | {"a/b": "a.b", "b/0": "b[0]", "a/1/é": '$.a[1]["é"]'}
    columns = start(rig, "JSON", columns_of(paths), {"type": "TEXT"})
    arrays = st.lists(json_values("{"), max_size=3).map(lambda each: f"[{','.join(each)}]")

    def reference(line):
        """Damage can make one object into two, or into one and the start of another."""
        text, decoder = line.strip(), json.JSONDecoder()
        try:
            end = decoder.raw_decode(text)[1]
        except ValueError:
            return []
        if text[0] in "{[" and text[end:].lstrip()[:1] in ("{", "["):
            first = references.json_line(text[:end])
            return first and first + reference(text[end:])
        return references.json_line(line)

    check(rig, columns, reference, json_values("{") | json_values("{") | arrays, '",:}]\\0.eu')


@pytest.mark.parametrize("delimiter", ",;\t")
def test_csv(rig, delimiter):
    columns = {f"c{i}": (i, "", TYPES[i % 4]) for i in range(16)}
    columns = start(rig, f"CSV WITH (delimiter = '{delimiter}')", columns, {})
    cells = (texts | numbers | st.sampled_from(['a\n"b"', "x;y\tz"])).map(str.strip).filter(bool)

    def write(row, quoting):
        csv.writer(out := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(row)
        return out.getvalue().removesuffix("\r\n")

    quoting = st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    lines = st.builds(write, st.lists(cells, min_size=1, max_size=18), quoting)
    check(rig, columns, lambda line: references.csv_line(line, delimiter), lines, "")
