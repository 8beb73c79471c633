"""Signatures and TCP streams, through the engine that the switch runs."""

from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from evs_tools.frames import ACK, FIN, SYN, ipv4, ipv6, tcp, udp
from ryu_app.patterns.signature import Pattern, Scope, Signature


def ends_in(pattern, earlier, payload):
    text = earlier[max(0, len(earlier) - len(pattern.text) + 1) :] + payload
    return pattern.text.lower() in text.lower() if pattern.nocase else pattern.text in text


def ports_fit(signature, source, destination):
    def fit(*ports):
        lists = signature.source_ports, signature.destination_ports
        return all(
            not ranges or any(low <= port <= high for low, high in ranges)
            for port, ranges in zip(ports, lists, strict=True)
        )

    return fit(source, destination) or (
        Scope.EITHER_WAY in signature.scope and fit(destination, source)
    )


def model_hits(signature, earlier, payload):
    """The packet completes the signature, or holds its key once it is complete."""
    return all(ends_in(p, b"", earlier + payload) for p in signature.patterns) and (
        ends_in(signature.patterns[0], earlier, payload)
        or not all(ends_in(p, b"", earlier) for p in signature.patterns)
    )


def words(longest, shortest=0):
    return st.lists(st.sampled_from(b"abAc"), min_size=shortest, max_size=longest).map(bytes)


ports = st.sampled_from([(), (), ((1, 1),), ((2, 3),), ((1, 1), (3, 3))])
signatures = st.builds(
    Signature,
    st.integers(1, 2**32 - 1),
    st.just(""),
    st.lists(st.builds(Pattern, words(5, 1), st.booleans()), min_size=1, max_size=3).map(tuple),
    st.sampled_from([Scope.TCP, Scope.UDP, Scope.BOTH, Scope.BOTH | Scope.EITHER_WAY]),
    ports,
    ports,
)
flows = st.tuples(st.booleans(), st.integers(1, 2), st.integers(2, 3), st.booleans())


@settings(max_examples=80, deadline=None)
@given(
    st.lists(signatures, min_size=1, max_size=12),
    st.lists(st.tuples(flows, words(6)), min_size=20, max_size=90),
    st.sampled_from([0, 2**31 - 5, 2**32 - 5]),
)
def test_against_the_model(run_scan, chosen, packets, first_seq):
    streams, frames, expected = defaultdict(bytes), [], []
    for flow, payload in packets:
        is_tcp, source, destination, v6 = flow
        earlier = streams[flow]
        if is_tcp:
            frames.append(tcp(payload, first_seq + len(earlier), source, destination, v6=v6))
            streams[flow] += payload
        else:
            frames.append(udp(payload, source, destination, v6))
        expected.append(
            [
                s.id
                for s in chosen
                if (Scope.TCP if is_tcp else Scope.UDP) in s.scope
                and ports_fit(s, source, destination)
                and model_hits(s, earlier, payload)
            ]
        )
    ids, totals = run_scan(chosen, frames)
    assert ids == expected
    assert totals["gaps"] == totals["reordered"] == 0


def test_the_longest_pattern_a_byte_at_a_time(run_scan):
    text = (b"0123456789abcdefghijklmnopqrstuvwxyz" * 30)[:1023] + b"!"
    ids, _ = run_scan(text.decode(), [tcp(bytes([c]), i) for i, c in enumerate(b"ahead" + text)])
    assert ids == [[]] * 1028 + [[1]]


def test_a_gap_is_counted_and_not_bridged(run_scan):
    ids, totals = run_scan("needle", [tcp(b"nee", 0), tcp(b"dle ne", 9), tcp(b"edle", 15)])
    assert (ids, totals["gaps"], totals["reordered"]) == ([[], [], [1]], 1, 0)


def test_a_late_segment_is_counted_scanned_and_leaves_the_stream_alone(run_scan):
    frames = [tcp(b"a", 0), tcp(b"...nee", 7), tcp(b"needle", 1), tcp(b"dle", 13)]
    ids, totals = run_scan("needle", frames)
    assert (ids, totals["gaps"], totals["reordered"]) == ([[], [], [1], [1]], 1, 1)


def test_an_overlap_continues_the_stream(run_scan):
    assert run_scan("needle", [tcp(b"need", 0), tcp(b"edle", 2)])[0] == [[], [1]]


def test_a_segment_that_hit_hits_again_when_it_is_resent(run_scan):
    first, second = tcp(b"nee", 0), tcp(b"dle" + b"." * 50, 3)
    ids, _ = run_scan("needle", [first, second, tcp(b"more", 56), second, first, tcp(b"more", 56)])
    assert ids == [[], [1], [], [1], [], []]


def test_a_new_connection_forgets_the_old_one(run_scan):
    frames = [tcp(b"one nee", 0), tcp(b"", 7, flags=FIN | ACK), tcp(b"", 6, flags=SYN)]
    ids, totals = run_scan('needle\ncontent:"one"; content:"two";', [*frames, tcp(b"dle two", 7)])
    assert (ids, totals["reordered"]) == ([[]] * 4, 0)


def test_data_in_a_syn(run_scan):
    assert run_scan("needle", [tcp(b"nee", 0, flags=SYN), tcp(b"dle", 4)])[0] == [[], [1]]


def test_more_streams_than_fit_are_counted_and_never_mixed(run_scan):
    frames = [tcp(b"one nee", 0, port) for port in range(40_000)]
    frames += [tcp(b"dle two", 7, port, 81) for port in range(2_000)]
    frames.append(tcp(b"dle two", 7, 39_999))
    ids, totals = run_scan('needle\ncontent:"one"; content:"two";', frames)
    assert (totals["hit"], ids[-1]) == (1, [1, 2])
    assert 42_000 - 32_768 <= totals["evicted"] < 12_000


def test_only_the_payload_is_scanned(run_scan):
    datagram = udp(b"needle")[34:]
    hop_by_hop, fragment = bytes([17, 0]) + bytes(6), bytes([17, 0, 0, 1]) + bytes(4)
    frames = [
        udp(b"nee") + b"dle",  # Ethernet padding.
        ipv4(17, udp(b"nee")[34:] + b"dle"),  # Beyond the UDP length.
        ipv4(17, datagram, fragment=0x2000),
        ipv6(44, fragment + datagram),
        ipv4(1, datagram),
        ipv6(0, hop_by_hop + datagram),
        udp(b"")[:12] + b"\x88\xa8\0\1\x81\0\0\2" + udp(b"needle")[12:],
    ]
    ids, totals = run_scan("needle", frames)
    assert (ids, totals["unjudged"]) == ([[]] * 5 + [[1]] * 2, 3)
