"""Malformed datagrams, through a switch under ASan and UBSan."""

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from evs_tools import frames
from tests.engine import oracle
from tests.engine.strategies import garbled_frames, payloads

# One switch serves all of a test's examples, so they cannot be replayed to shrink them.
shared = settings(
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
    max_examples=60,
    phases=[Phase.generate],
)
NAMES = ["table=9,udp,e_type=T,e_attr1=1,e_attr2=2,actions=drop"]


def test_only_events_are_stopped_and_nothing_is_changed(bridge):
    bridge.add("actions=set_max:5,output:2", *NAMES)
    shapes = st.tuples(payloads, st.booleans(), st.booleans(), st.binary(max_size=20))

    @shared
    @given(st.lists(shapes, min_size=20, max_size=40))
    def check(cases):
        packets = []
        for payload, v6, tagged, padding in cases:
            frame = frames.udp(payload, v6=v6) + padding
            packets.append(frames.tagged(frame, 7) if tagged else frame)
        bridge.send(packets)
        expected = oracle.passing("set_max:5", [oracle.parse(case[0]) for case in cases])
        assert bridge.take() == [packets[i] for i in expected]

    check()


def test_garbled_frames_are_forwarded_or_counted(bridge):
    bridge.add("actions=output:3,mov_max:0,attr_cmp:1,output:2", *NAMES)

    @shared
    @given(st.lists(garbled_frames(), min_size=20, max_size=40))
    def check(packets):
        before = sum(gate["dropped"] for gate in bridge.gates())
        bridge.send(packets)
        assert bridge.take(3) == packets
        out = bridge.take()
        assert len(packets) - len(out) == sum(gate["dropped"] for gate in bridge.gates()) - before
        assert all(packet in out for packet in packets if b"EVNT" not in packet)

    check()


def test_the_udp_length_ends_the_payload(bridge):
    bridge.add("actions=set_max:5,output:2")
    datagram = frames.datagram(b"EVNT,T,1")
    padded = frames.ipv4(17, datagram + b"000")
    cut_short = frames.ipv4(17, frames.datagram(b"EVNT,T,9000")[:-1])
    bridge.send([padded, cut_short, frames.ipv4(17, frames.datagram(b"EVNT,T,9") + b"e-9")])
    assert bridge.take() == [padded, cut_short]


def test_the_largest_datagrams(bridge):
    bridge.switch.vsctl("set", "Interface", "p2", "mtu_request=65100")
    bridge.add("actions=set_max:5,output:2", *NAMES)
    room = 65000 - len("EVNT,T,")
    passing = [
        "T,5".ljust(room),
        "T," + "5".rjust(room, "0"),
        "T" * room,
        "T,1," + "9" * (room - 2),
    ]
    failing = ["T," + "9" * room, "T," + "," * room, "T,5.1".ljust(room, "0")]
    assert [out for event in passing + failing for out in bridge.through(event)] == passing
