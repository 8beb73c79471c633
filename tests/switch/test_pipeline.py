"""Gates among the rest of Open vSwitch's pipeline, where a verdict could go wrong."""

import socket
import struct

import pytest

from evs_tools import frames
from evs_tools.process import wait_for
from tests.engine import oracle
from tests.switch.bridge import events

BOTH = ["T,1", "T,9"]
SMALL = ["T,1"]


@pytest.mark.parametrize(
    "flows",
    [
        ["udp,actions=mov_max:0,output:2"],
        ["udp,actions=output:3,mov_max:0,output:2"],
        ["udp,actions=ct(table=1)", "table=1,udp,actions=mov_max:0,output:2"],
        ["udp,actions=debug_slow,mov_max:0,output:3,output:2"],
        ["udp,actions=mov_max:0,ct(table=1)", "table=1,udp,actions=output:2"],
        # Senders reach the one gate by different ways.
        [
            "udp,tp_src=1,actions=resubmit(,1)",
            "udp,tp_src=2,actions=output:3,resubmit(,1)",
            "udp,tp_src=3,actions=ct(table=1)",
            "udp,tp_src=4,actions=debug_slow,resubmit(,1)",
            "table=1,udp,actions=mov_max:0,output:2",
        ],
    ],
)
def test_one_gate_sees_several_senders_in_order(bridge, flows):
    # This rule gives each sender a datapath flow of its own.
    bridge.add(*flows, *(f"priority=40000,udp,tp_src={n},e_type=X,actions=drop" for n in range(5)))
    payloads = [f"EVNT,T,{i // 2 + i * 7919 % 13},,{i}".encode() for i in range(3000)]
    packets = [frames.udp(p, source=1 + i * i // 7 % 4) for i, p in enumerate(payloads)]
    for start in range(0, len(packets), 300):
        bridge.send(packets[start : start + 300])
        if start % 600:  # Then a batch mixes hits and misses.
            bridge.call("revalidator/purge")
            bridge.send([frames.udp(b"x,-1", source=2)])

    delivered = sorted(p for p in map(oracle.position, bridge.take()) if p >= 0)
    assert delivered == oracle.passing("mov_max:0", [*map(oracle.parse, payloads)])


def test_a_trace_changes_nothing(bridge):
    bridge.add("udp,actions=mov_max:20,clone(mov_max:1),check_pkt_larger(9)->reg0[0],mov_max:2")
    before = bridge.gates()
    bridge.switch.appctl("ofproto/trace", "br0", "in_port=1", events("T,99")[0].hex())
    assert bridge.gates() == before


def test_outputs_before_a_gate_stand(bridge):
    bridge.add("udp,actions=output:3,resubmit(,1),output:2", "table=1,actions=set_max:5")
    assert bridge.through(*BOTH) == SMALL
    assert bridge.payloads(3) == BOTH


def test_a_gate_stops_the_action_set(bridge):
    bridge.add("udp,actions=write_actions(output:2),goto_table:1", "table=1,actions=set_max:5")
    assert bridge.through(*BOTH) == SMALL


@pytest.mark.parametrize(
    "scope",
    [
        "clone(set_max:5,output:3)",
        "clone(resubmit(,1))",
        "clone(clone(resubmit(,1)))",
        "group:1",
        "group:2",
        "output:10",
    ],
)
def test_a_drop_stays_in_its_scope(bridge, scope):
    switch = bridge.switch
    switch.add_bridge("br1", "fail_mode=secure")
    patch = ["set", "Interface", "to1", "type=patch", "options:peer=to0", "ofport_request=10"]
    switch.vsctl("add-port", "br0", "to1", "--", *patch)
    switch.add_port("br1", "to0", 10, "type=patch", "options:peer=to1")
    bridge.add_port("br1", 5)
    bridge.add("actions=set_max:5,output:5", bridge="br1")
    for group in "1,type=indirect,bucket=resubmit(,1)", "2,type=all,bucket=resubmit(,1),bucket=4":
        bridge.ofctl("-O OpenFlow13 add-group", f"group_id={group}")
    bridge.add(
        f"udp,actions=mod_nw_ttl:9,{scope},output:2",
        "table=1,udp,actions=set_max:5,mod_nw_ttl:3,output:3",
    )

    bridge.send(events(*BOTH))
    assert bridge.payloads(3) + bridge.payloads(5) == SMALL
    assert bridge.payloads(4) == (BOTH if scope == "group:2" else [])
    assert [(frame[22], frame[-3:]) for frame in bridge.take()] == [(9, b"T,1"), (9, b"T,9")]


def test_a_gate_keeps_its_state_across_recirculation(bridge):
    bridge.add("udp,actions=debug_recirc,mov_max:20,output:2")
    assert bridge.through("T,50") == ["T,50"]
    bridge.call("revalidator/purge")
    assert bridge.through("T,49", "T,51") == ["T,51"]
    assert bridge.gates()[0]["passed"] == 2


@pytest.mark.parametrize("slow", ["", "debug_slow,"])
def test_a_packet_out_meets_a_gate_once(bridge, slow):
    bridge.add(f"udp,e_type=T,actions={slow}set_win:2,win_max:0,output:3,output:2")
    for packet in events("T,5", "T,7", "T,6", "U,9"):
        bridge.ofctl("packet-out", f"in_port=1,packet={packet.hex()},actions=table")
    assert bridge.payloads() == bridge.payloads(3) == ["T,5", "T,7"]
    assert [bridge.gates()[0][count] for count in ("passed", "dropped")] == [2, 1]


def test_later_tables_count_packets_that_a_gate_stopped(bridge):
    """The limit that docs/flows.md states."""
    bridge.add("udp,actions=set_max:5,resubmit(,1)", "table=1,actions=output:2")
    assert bridge.through(*BOTH) == SMALL
    bridge.call("revalidator/purge")
    assert "n_packets=2," in bridge.ofctl("dump-flows", "table=1")
    assert bridge.gates()[0]["dropped"] == 1


def test_sync_waits_for_the_datapath(bridge):
    for limit in range(1, 40):
        bridge.ofctl("add-flow", f"udp,e_type=T,actions=set_max:{limit},output:2")
        assert bridge.through(f"T,{limit}", f"T,{limit + 1}") == [f"T,{limit}"]


def test_a_new_name_narrows_cached_flows(bridge):
    bridge.add("priority=0,actions=output:2")
    for name in "ABCDE":
        assert bridge.through(*[name, "Z"] * 100) == [name, "Z"] * 100
        bridge.add(f"udp,tp_dst=80,e_type={name},actions=drop")
        assert bridge.through(*[name, "Z"] * 100) == ["Z"] * 100


def test_revalidation_keeps_event_flows(bridge):
    """It has only the netlink key, which must be large enough for IPv6 in VLANs in a tunnel."""
    bridge.add(f"udp6,e_type={oracle.LONG},e_attr1=0.5,e_attr2=7,actions=output:2")
    (packet,) = events(f"{oracle.LONG},.5,7", v6=True)
    bridge.send([frames.tagged(packet, 5)] * 3)
    bridge.add(f"udp6,e_type={oracle.LONG},e_attr1=0.5,e_attr2=7,actions=output:3")
    (flow,) = bridge.datapath_flows()
    assert "packets:2," in flow
    assert flow.endswith("actions:p3")


def test_overlapping_datapath_flows_each_follow_a_change(bridge):
    bridge.add("priority=1,udp,actions=output:3", "udp,e_type=A,actions=drop")
    bridge.add("table=1,udp,e_type=B,actions=drop", "table=1,udp,e_type=C,actions=drop")
    bridge.send(events("B"))
    bridge.ofctl("del-flows", "table=0,udp,e_type=A")
    bridge.send(events("C") * 100)  # Its flow is wider than that of B, and gets more hits.
    bridge.add("priority=1,udp,actions=output:2")
    assert [flow[-10:] for flow in bridge.datapath_flows()] == ["actions:p2"] * 2


def test_without_megaflows(bridge):
    bridge.switch.appctl("upcall/disable-megaflows")
    bridge.add("priority=0,actions=output:2")
    assert bridge.through("A", "B") == ["A", "B"]
    bridge.add("udp,e_type=A,actions=drop")
    assert bridge.through("B", "A", "B") == ["B", "B"]


@pytest.mark.parametrize("setting", ["smc-enable=true", "emc-insert-inv-prob=0", "hw-offload=true"])
def test_other_caches(bridge, setting):
    bridge.switch.vsctl("set", "Open_vSwitch", ".", f"other_config:{setting}")
    bridge.add("udp,e_type=TEMP,actions=set_max:50,output:2")
    payloads = oracle.random_payloads(5000, seed=1)
    bridge.send([*map(frames.udp, payloads)])
    parsed = enumerate(map(oracle.parse, payloads))
    expected = [i for i, e in parsed if e and e.type == b"TEMP" and e.attr1 <= 50]
    assert [*map(oracle.position, bridge.take())] == expected


def test_the_cache_of_events_tells_all_headers_apart(bridge):
    """Each packet differs from the first of its family in one field that a rule matches."""

    def changed(frame, offset):
        return frame[:offset] + bytes([frame[offset] ^ 4]) + frame[offset + 1 :]

    v4, v6 = (events("T,1", v6=v6)[0] for v6 in (False, True))
    ethernet = "dl_src=02:00:00:00:00:01,dl_dst=02:00:00:00:00:02,tp_src=1000,tp_dst=80,nw_ttl=64"
    for tag in "vlan_tci=0", "dl_vlan=5":
        common = f"in_port=1,{tag},{ethernet},nw_tos=0,e_type=T"
        bridge.add(
            f"udp,{common},nw_src=10.0.0.1,nw_dst=10.0.0.2,actions=output:2",
            f"udp6,{common},ipv6_src=fd00::1,ipv6_dst=fd00::2,ipv6_label=0,actions=output:2",
        )
    offsets = {v4: [5, 11, 15, 22, 29, 33, 35, 37], v6: [5, 11, 14, 17, 21, 22, 37, 38, 53, 55, 57]}
    same = [v4, v6, frames.tagged(v4, 5), frames.tagged(v6, 5)]
    others = [changed(frame, offset) for frame in offsets for offset in offsets[frame]]
    others += [frames.tagged(frame, 5) for frame in others] + [frames.tagged(v4, 6)]

    for _ in range(4):
        bridge.send(same + others)
        bridge.send(same, port=3)
    assert bridge.take() == same * 4


@pytest.mark.parametrize("v6", [False, True])
def test_fragments_travel_whole(bridge, v6):
    bridge.add(
        *(f"{udp},e_type=T,actions=drop" for udp in ("udp", "udp6")),
        "priority=0,actions=set_max:5,output:2",
    )
    datagram = frames.datagram(b"EVNT,T,9,9," + b"x" * 21 + b"EVNT,T,9,9,12345")
    if v6:
        fragments = [
            frames.ipv6(socket.IPPROTO_FRAGMENT, struct.pack("!BxH4x", 17, field) + part)
            for field, part in ((1, datagram[:32]), (32, datagram[32:]))
        ]
    else:
        fragments = [frames.ipv4(17, datagram[:32], 0x2000), frames.ipv4(17, datagram[32:], 4)]
    bridge.send(fragments)
    assert bridge.take() == fragments
    assert bridge.gates()[0]["non_events"] == 2
    assert bridge.call("coverage/read-counter", "evs_fragmented_event") == "1\n"


def test_events_in_tunnels(bridge):
    """The outer packet is not an event, and the inner one is once it has been unwrapped."""
    switch = bridge.switch
    switch.add_bridge("under", "fail_mode=secure", "other_config:hwaddr=02:00:00:00:00:02")
    bridge.add_port("under", 5)
    switch.add_port("br0", "tunnel", 10, "type=vxlan", "options:remote_ip=10.0.0.1")
    switch.netns.run("ip", "address", "add", "10.0.0.2/24", "dev", "under")
    switch.netns.run("ip", "link", "set", "under", "up")
    wait_for(lambda: "10.0.0.0/24" in switch.appctl("ovs/route/show"), "the route")
    switch.appctl("tnl/arp/set", "under", "10.0.0.1", "02:00:00:00:00:01")
    bridge.add(
        "udp,e_type=T,actions=drop",
        "priority=1,in_port=LOCAL,actions=set_max:0,output:5",
        "priority=1,in_port=5,actions=LOCAL",
        bridge="under",
    )
    bridge.add(
        "in_port=1,udp,e_type=T,actions=set_max:5,output:10",
        "in_port=10,udp,e_type=T,actions=mov_max:0,output:2",
    )
    bridge.send(events(*BOTH))
    assert bridge.payloads(5) == SMALL

    def wrapped(packet, source):
        frame = bytearray(frames.udp(b"\x08" + bytes(7) + packet, source, 4789))
        frame[24:26] = struct.pack("!H", -sum(struct.unpack("!10H", frame[14:34])) % 0xFFFF)
        return bytes(frame)

    inner = events("T,1", "T,3", "T,2", "U,9", "T,4")
    bridge.send([wrapped(packet, 1 + i % 2) for i, packet in enumerate(inner)], port=5)
    assert bridge.payloads() == ["T,1", "T,3", "T,4"]


def test_an_event_under_mpls_is_judged_once_the_label_is_gone(bridge):
    bridge.add("udp,actions=push_mpls:0x8847,set_max:0,pop_mpls:0x0800,set_max:5,output:2")
    assert bridge.through(*BOTH) == SMALL
