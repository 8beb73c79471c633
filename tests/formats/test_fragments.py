"""Fragmented datagrams."""

import random

import pytest

from evs_tools import frames
from tests.formats import wire

SOURCE = "s FORMAT STATSD"
MOVE = "INSERT INTO out SELECT * FROM s WHERE value >= 5000 CONSUME"
FAMILIES = pytest.mark.parametrize("addresses", [{}, wire.V6], ids=["IPv4", "IPv6"])


def lines(values):
    return b"".join(b"metric:%d|c\n" % value for value in values)


def start(rig, addresses=None, text=MOVE, source=SOURCE):
    rig.start(text, wire.head(source, "", *((wire.SOURCE6, wire.OUT6) if addresses else ())))


@FAMILIES
@pytest.mark.parametrize("n_lines", [200, 4600])
def test_events_are_judged_in_any_order_of_fragments(rig, addresses, n_lines):
    start(rig, addresses)
    rng = random.Random(n_lines)
    values = [rng.randrange(1000, 9000) for _ in range(n_lines)]
    pieces = wire.fragments(lines(values), size=1232, **addresses)
    pieces += pieces[:1]
    pieces[1:] = rng.sample(pieces[1:-2], len(pieces) - 3) + pieces[:-3:-1]
    out = wire.receive(rig, pieces)
    passed, moved = wire.sort_out(out)
    assert passed == [lines(v for v in values if v < 5000)]
    assert b"".join(moved) == lines(v for v in values if v >= 5000)
    assert max(map(len, out)) <= 1514
    assert (wire.counted(rig, "reassembled"), wire.counted(rig, "unassembled")) == (1, 0)


@FAMILIES
def test_an_untouched_datagram_keeps_its_fragments(rig, addresses):
    start(rig, addresses)
    first, second = (wire.fragments(lines(range(n)), n, **addresses) for n in (300, 301))
    first, second = [frames.tagged(each, 7) for each in first[::-1]], second
    mixed = [each for pair in zip(first, second, strict=True) for each in pair]
    assert wire.receive(rig, mixed) == first + second
    assert wire.counted(rig, "events") == 601


@FAMILIES
def test_one_large_event_is_redirected_or_dropped(rig, addresses):
    start(rig, addresses, f"DROP FROM s WHERE value = 1; {MOVE}")
    large = [b"m:%d|c|#" % value + b"x" * 4000 for value in (1, 9000)]
    pieces = [each for n in (0, 1) for each in wire.fragments(large[n], n, **addresses)]
    assert wire.sort_out(wire.receive(rig, pieces)) == ([], [large[1]])


@FAMILIES
def test_other_ports_are_left_alone(rig, addresses):
    start(rig, addresses, "DROP FROM s")
    pieces = wire.fragments(lines(range(400)), port=53, **addresses)
    assert wire.receive(rig, pieces[:2]) == pieces[:2]
    assert wire.receive(rig, pieces[2:]) == pieces[2:]
    assert wire.receive(rig, pieces[::-1]) == pieces[::-1]
    no_port = wire.whole(b"m:1|c", source=0, destination=0, **addresses)
    assert wire.receive(rig, [no_port]) == [no_port]
    assert wire.counted(rig, "unassembled") == 0


def test_fragments_wait_a_second_for_the_rest(rig):
    start(rig)
    pieces = wire.fragments(lines(range(400)))[:-1]
    assert wire.receive(rig, pieces, 0.5) == wire.receive(rig, [b""], 1.499) == []
    assert wire.receive(rig, [b""], 1.5) == pieces
    assert wire.counted(rig, "unassembled") == 1


@pytest.mark.parametrize("fault", ["overlap", "checksum", "too many", "too long"])
def test_what_cannot_be_put_together_goes_on(rig, fault):
    start(rig, text="DROP FROM s")
    payload = lines(range(400))
    pieces = wire.fragments(payload, size=32 if fault == "too many" else 1448)
    if fault == "overlap":
        pieces.insert(1, wire.fragments(payload, size=800)[1])
    elif fault == "checksum":
        pieces[1] = pieces[1].replace(b"metric", b"METRIC", 1)
    elif fault == "too long":
        pieces[1] = pieces[1][:20] + b"\x3f\xff" + pieces[1][22:]
    assert wire.receive(rig, pieces) == pieces
    assert (wire.counted(rig, "reassembled"), wire.counted(rig, "unassembled")) == (0, 1)


def test_the_oldest_makes_room(rig):
    start(rig)
    firsts = [wire.fragments(lines(range(200)), number)[0] for number in range(258)]
    assert wire.receive(rig, firsts) == firsts[:2]
    assert wire.receive(rig, [b""], 1) == firsts[2:]


def test_fragments_outlast_an_edit(rig):
    start(rig, text="DROP FROM s WHERE value < 0")
    pieces = wire.fragments(lines(range(200)))
    assert wire.receive(rig, pieces[:1]) == []
    rig.apply("DROP FROM s WHERE value > 1", wire.head(SOURCE))
    assert wire.sort_out(wire.receive(rig, pieces[1:])) == ([lines([0, 1])], [])


def test_nothing_goes_on_to_a_virtual_address(rig):
    start(rig, source=f"{SOURCE} VIRTUAL")
    pieces = wire.fragments(lines([*range(300), 9000]))
    pieces += wire.fragments(lines(range(300)), 2, port=53)
    assert wire.sort_out(wire.receive(rig, pieces)) == ([], [lines([9000])])
