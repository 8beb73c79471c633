"""Coalescing and reassembly, on two polling threads that receive as fast as they can."""

import json

from tests.formats import wire
from tests.queries.test_threads import run_frames

N_SINGLE, N_FRAGMENTED, N_LINES = 10_000, 200, 20


def line(number):
    return b'{"id":%d}\n' % number


def test_two_threads_pack_and_reassemble_every_event(dpdk_build):
    head = wire.head("E (id INT) FORMAT JSON", "WITH (coalesce = 2 MILLISECONDS, max_size = 500)")
    text = f"{head} INSERT INTO out SELECT * FROM E WHERE id % 3 <> 0 CONSUME;"

    # Both threads serve each sender, and each gets half the fragments of every datagram.
    shares = [
        [wire.whole(line(i), source=1 + i % 5) for i in range(queue, N_SINGLE, 2)]
        for queue in (0, 1)
    ]
    for number in range(N_FRAGMENTED):
        first = N_SINGLE + number * N_LINES
        payload = b"".join(map(line, range(first, first + N_LINES)))
        for i, piece in enumerate(wire.fragments(payload, number, size=64)):
            shares[i % 2].insert(number * 20, piece)
    n_events = N_SINGLE + N_FRAGMENTED * N_LINES

    passed, packed = wire.sort_out(run_frames(dpdk_build, text, shares, n_events))
    stayed, moved = (
        [json.loads(each)["id"] for payload in payloads for each in payload.splitlines()]
        for payloads in (passed, packed)
    )
    assert sorted(stayed) == list(range(0, n_events, 3))
    assert sorted(moved) == [i for i in range(n_events) if i % 3]
    assert max(map(len, packed)) <= 500 and len(packed) < len(moved) / 5
    # Whole datagrams that different threads send can overtake each other.
    for payload in packed:
        ids = [json.loads(each)["id"] for each in payload.splitlines()]
        for queue in (0, 1):
            own = [i for i in ids if i < N_SINGLE and i % 2 == queue]
            assert own == sorted(own)
