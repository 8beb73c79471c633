"""The engine without a switch, under ASan and UBSan, against the model."""

import json
import math
import random
import subprocess
from decimal import Context, Decimal
from pathlib import Path

import pytest
import xxhash
from hypothesis import example, given, settings
from hypothesis import strategies as st

from evs_tools import model
from evs_tools.cc import compile_c
from tests.engine import oracle
from tests.engine.strategies import garbled_frames, names, numbers, payloads

many = settings(max_examples=600, deadline=None, derandomize=True)


@pytest.fixture(scope="module")
def call():
    driver = compile_c("driver", [Path(__file__).with_name("driver.c")], sanitize=True)
    with subprocess.Popen([driver], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as engine:

        def call(command, data=b""):
            engine.stdin.write(f"{command} {data.hex()}\n".encode())
            engine.stdin.flush()
            line = engine.stdout.readline()
            assert line, "the engine crashed"
            return line.decode().strip()

        call("gate", b"set_max:5")
        yield call
    assert engine.returncode == 0


def same(printed, expected):
    """Python compares an int with a float exactly."""
    if "nan" in printed:
        return math.isnan(expected)
    return (int(printed) if printed.lstrip("-").isdigit() else float(printed)) == expected


def type_text(name):
    def escaped(part):
        plain = set(range(0x21, 0x7F)) - set(b"\"#'()*,=>\\")
        return "".join(chr(byte) if byte in plain else f"\\x{byte:02x}" for byte in part)

    if len(name) <= 31:
        return escaped(name)
    return f"{escaped(name[:15])}\\h{len(name):02x}{xxhash.xxh3_128_hexdigest(name)}"


@many
@given(numbers)
@example(b"9.223372036854775807e18")
@example(b"-9223372036854775808.000")
@example(b"1e-99999999999999999999")
@example(b"-1e99999999999999999999")
@example(b"0." + b"0" * 2000 + b"8e2002")
@example(b"1.00000000000000011102230246251565404236316680908203125")
@example(b"1.00000000000000011102230246251565404236316680908203125" + b"0" * 900 + b"1")
def test_numbers(call, text):
    assert same(call("number", text), model.value(text.decode()))


def test_long_decimals_are_rounded_correctly(call):
    rng = random.Random(1)
    for _ in range(5000):
        # Halfway between two doubles, to 16 to 19 digits.
        low = rng.uniform(1, 10) * 10 ** rng.randrange(-3, 17)
        middle = (Decimal(low) + Decimal(math.nextafter(low, math.inf))) / 2
        text = f"{Context(prec=rng.randrange(16, 20)).plus(middle):f}"
        assert same(call("number", text.encode()), model.value(text)), text


@many
@given(payloads)
@example(b"EVNT,T")
@example(b"EVNT,\n")
@example(b"EVNT,T,-,12345678,")
def test_events(call, payload):
    _, *fields = call("payload", payload).split(" ")
    event = oracle.parse(payload)
    assert bool(fields) == bool(event)
    if event:
        assert fields[0] == type_text(event.type)
        assert same(fields[1], event.attr1)
        assert same(fields[2], event.attr2)


def test_every_length_of_type_and_tail(call):
    for length in range(1, 256):
        name = bytes(ord("a") + i % 26 for i in range(length))
        for tail in range(12):
            payload = b"EVNT," + name + b",-1.5,27,12"[:tail]
            assert call("payload", payload).split(" ")[1] == type_text(name)


@many
@given(names)
def test_a_printed_type_parses_back(call, name):
    printed = call("type", "".join(f"\\x{byte:02x}" for byte in name).encode())
    if oracle.parse(b"EVNT," + name + b",") == (name, math.nan, math.nan):
        assert printed == type_text(name) == call("type", printed.encode())
    else:
        assert printed.startswith("error: ")


@many
@given(garbled_frames())
def test_garbled_packets_pass_unless_they_are_events(call, frame):
    call("gate", b"set_max:-1e308")
    verdict = call("ipv6" if frame[12] == 0x86 else "ipv4", frame[14:])
    assert verdict == "1" or b"EVNT" in frame


values = st.sampled_from([2**53, 2**63 - 1, -(2**63)]).flatmap(
    lambda edge: st.integers(edge - 1, edge + 1)
) | st.sampled_from([0, 1, 2, 3, 2.5, -0.0, 1e19, 2.0**53])
gates = st.one_of(
    st.builds("{}:{}".format, st.sampled_from(["set_max", "set_min", "mov_max"]), values),
    st.builds("attr_cmp:{}".format, st.integers(0, 2)),
    st.builds("set_win:{},win_max:{}".format, st.integers(0, 6), values),
)
rows = st.tuples(st.sampled_from("AAAB"), values | st.sampled_from(["", "1e999"]), values)


@settings(many, max_examples=300)
@given(gates, st.lists(rows, max_size=30))
def test_gates(call, gate, rows):
    assert not call("gate", gate.encode()).startswith("error")
    sent = ["EVNT,{},{},{}".format(*row).encode() for row in rows] + [b"other"]
    events = [*map(oracle.parse, sent)]
    passed = [i for i, payload in enumerate(sent) if call("payload", payload)[0] == "1"]
    assert passed == oracle.passing(gate, events)
    assert json.loads(call("report")).items() >= oracle.counts(gate, events).items()


def test_threads_lose_no_update(call):
    call("gate", b"set_win:1000000,win_max:0")
    call("race")
    report = json.loads(call("report"))
    assert report["passed"] + report["dropped"] == 800_000
    assert [(s["threshold"], s["seen"]) for s in report["state"]] == [("199999", 200_000)] * 4
