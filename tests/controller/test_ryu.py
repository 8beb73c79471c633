"""The same requests to Ryu 4.34's ofctl_rest and to ours, on one switch."""

import json
import re

import pytest

from evs_tools import process
from evs_tools.controller import Controller, point_at
from experiments._ryu import install, ofctl_rest
from tests.controller.rig import DPID, UDP, Rig, dummy_switch, out, rule, udp_rule

pytestmark = pytest.mark.ryu


def act(name, **operands):
    return {"type": name, **operands}


def set_field(field, value):
    return act("SET_FIELD", field=field, value=value)


IP4, IP6 = {"eth_type": 0x800}, {"eth_type": 0x86DD}
MAC, MASKED_MAC = "aa:bb:cc:11:22:33", "aa:bb:cc:11:22:33/ff:ff:ff:00:00:00"
MATCHES = [
    {},
    {"in_port": 1, "dl_src": MAC, "dl_dst": MASKED_MAC},
    {"in_port": "LOCAL", "eth_src": MASKED_MAC, "eth_dst": MAC.upper()},
    {"metadata": "0x1212/0xff00", "tunnel_id": 7},
    {"metadata": 12345, "tunnel_id": "0x10/0xf0"},
    {"dl_vlan": 5, "vlan_pcp": 3},
    *({"vlan_vid": vid} for vid in ("6", "0x1007", "0x0000", "0x1000/0x1000")),
    {"dl_type": "0x0800", "nw_src": "192.168.0.1", "nw_dst": "192.168.0.1/24"},
    IP4 | {"ipv4_src": "10.0.0.0/255.0.255.0", "ipv4_dst": "1.2.3.4/32", "ip_dscp": 3, "ip_ecn": 1},
    IP4 | {"nw_src": "0.0.0.0/0", "nw_proto": 6, "tp_src": 1, "tp_dst": "0x50"},
    IP4 | {"ip_proto": 6, "tcp_src": 3, "tcp_dst": 4},
    IP6 | {"ip_proto": 17, "udp_src": 3, "udp_dst": 4},
    IP4 | {"ip_proto": 132, "sctp_src": 3, "sctp_dst": 4},
    IP4 | {"ip_proto": 1, "icmpv4_type": 8, "icmpv4_code": 0},
    {"dl_type": 0x806, "nw_src": "10.0.0.1", "nw_dst": "10.0.0.0/8", "arp_op": 1},
    {
        "dl_type": 0x806,
        "arp_spa": "10.0.0.2",
        "arp_tpa": "10.0.0.3",
        "arp_sha": MAC,
        "arp_tha": MAC,
    },
    IP6 | {"ipv6_src": "2001:db8::1", "ipv6_dst": "2001:db8::1/64", "ipv6_flabel": 2},
    IP6 | {"ip_proto": 58, "icmpv6_type": 135, "ipv6_nd_target": "fd00::1", "ipv6_nd_sll": MAC},
    IP6 | {"ip_proto": 58, "icmpv6_type": 136, "icmpv6_code": 0, "ipv6_nd_tll": MAC},
    {"eth_type": 0x8847, "mpls_label": 3, "mpls_tc": 2, "mpls_bos": 1},
]
ACTIONS = [
    *((UDP, [out(port)]) for port in (2, "3", "NORMAL", "OFPP_FLOOD", "all", "IN_PORT", "LOCAL")),
    (UDP, [out("CONTROLLER"), out(0xFFFFFFFD) | {"max_len": 128}]),
    (UDP, [act("PUSH_VLAN", ethertype=0x8100), set_field("vlan_vid", 4102), out(1)]),
    ({"dl_vlan": 1}, [set_field("vlan_pcp", 2), act("POP_VLAN"), out(1)]),
    (UDP, [act("PUSH_MPLS", ethertype=0x8847), set_field("mpls_label", 9), out(1)]),
    ({"eth_type": 0x8847}, [act("SET_MPLS_TTL", mpls_ttl=9), act("DEC_MPLS_TTL"), out(1)]),
    ({"eth_type": 0x8847}, [act("POP_MPLS", ethertype=0x800), out(1)]),
    (UDP, [act("SET_NW_TTL", nw_ttl=9), act("DEC_NW_TTL"), act("SET_QUEUE", queue_id=1), out(1)]),
    (UDP, [set_field("ipv4_dst", "10.0.0.1"), set_field("udp_dst", 5), set_field("eth_src", MAC)]),
    (IP6, [set_field("ipv6_src", "fd00::2"), set_field("tunnel_id", 5), set_field("reg2", 1)]),
    (UDP, [act("GROUP", group_id=1), act("METER", meter_id=1), act("GOTO_TABLE", table_id=8)]),
    (UDP, [act("WRITE_ACTIONS", actions=[act("DEC_NW_TTL"), out(2)]), act("CLEAR_ACTIONS")]),
    (UDP, [act("WRITE_METADATA", metadata=3), out(1)]),
    (UDP, [act("WRITE_METADATA", metadata="0x3", metadata_mask="0xf")]),
    (UDP, [act("EXPERIMENTER", experimenter=0x2320, data="AAgBAgMEBQY=", data_type="base64")]),
]
BAND = {"type": "DROP", "rate": 1000, "burst_size": 10}
BUCKET = {"actions": [set_field("eth_dst", MAC), out(1)]}
WRITES = [
    ("meterentry/add", {"meter_id": 1, "flags": "KBPS", "bands": [BAND]}),
    ("meterentry/add", {"meter_id": 2, "flags": ["PKTPS", "BURST", "STATS"], "bands": [BAND] * 2}),
    ("meterentry/add", {"meter_id": 3, "flags": "KBPS", "bands": [BAND]}),
    ("meterentry/modify", {"meter_id": 1, "flags": "PKTPS", "bands": [BAND | {"rate": "5"}]}),
    ("meterentry/delete", {"meter_id": 3}),
    ("groupentry/add", {"group_id": 1, "buckets": [BUCKET, BUCKET]}),
    ("groupentry/add", {"group_id": 2, "type": "SELECT", "buckets": [BUCKET | {"weight": 3}]}),
    ("groupentry/add", {"group_id": 3, "type": "FF", "buckets": [BUCKET | {"watch_port": 1}]}),
    ("groupentry/add", {"group_id": 4, "type": "INDIRECT", "buckets": [BUCKET]}),
    ("groupentry/modify", {"group_id": 1, "buckets": [{"actions": [out(3)]}]}),
    ("groupentry/delete", {"group_id": 4}),
    *(("flowentry/add", rule(match, [out(1)], table_id=1)) for match in MATCHES),
    *(("flowentry/add", rule(*pair, priority=n, table_id=2)) for n, pair in enumerate(ACTIONS)),
    *(("flowentry/add", udp_rule(n, [out(n % 3 + 1)], cookie=n)) for n in range(1, 13)),
    ("flowentry/add", udp_rule(20, hard_timeout=600, idle_timeout=500, flags=1, cookie="0xff")),
    ("flowentry/add", {"dpid": hex(DPID), "priority": "0x10", "buffer_id": "NO_BUFFER"}),
    ("flowentry/modify", rule(UDP, [out(2)], cookie=1, cookie_mask=3)),
    ("flowentry/modify_strict", udp_rule(2, [out("FLOOD")])),
    ("flowentry/modify_strict", udp_rule(99, [out(1)])),
    ("flowentry/delete_strict", udp_rule(3, priority=6)),
    ("flowentry/delete_strict", udp_rule(4)),
    ("flowentry/delete", rule(UDP, out_port=3)),
    ("portdesc/modify", {"port_no": 2, "config": 32, "mask": 32}),
    ("portdesc/modify", {"port_no": 44, "config": 32, "mask": 32}),
    (f"experimenter/{DPID}", {"experimenter": 0x2320, "exp_type": 16, "data": "\0\0\0\0"}),
    ("role", {"role": "EQUAL"}),
    ("flowentry/undo", {}),
    ("flowentry/add", {"dpid": 5}),
    ("flowentry/add", {"dpid": "x"}),
]
PATHS = """switches desc/5 desc/x desc/* flow/* flowdesc/* aggregateflow/* table/* tablefeatures/*
    port/* port/*/1 port/*/ALL portdesc/* portdesc/*/1 queue/* queue/*/1 queue/*/ALL/ALL
    queueconfig/* queueconfig/*/1 meterfeatures/* meterconfig/* meterconfig/*/2 meter/* meter/*/1
    meter/*/ALL groupfeatures/* groupdesc/* groupdesc/*/1 group/* group/*/2 role/*"""
READS = PATHS.replace("*", str(DPID)).split()
FILTERS = [
    {},
    {"table_id": 1},
    {"priority": 5, "out_port": 2},
    {"out_group": 1},
    {"cookie": 1, "cookie_mask": 1},
    {"match": UDP | {"tp_dst": 2}},
]


def timeless(value):
    """Drops what differs between two moments, and the order of the switch's hash tables."""
    if isinstance(value, dict):
        return {k: timeless(v) for k, v in value.items() if not k.startswith("duration_")}
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        return sorted(map(timeless, value), key=lambda each: str(sorted(each.items())))
    return value


def outcome(api, method, path, body=None):
    reply = api.send(method, f"/stats/{path}", json=body)
    text = re.sub(r'"xreg(\d)"', lambda found: f'"field_{4194432 + int(found[1])}"', reply.text)
    return reply.status_code, reply.is_success and text and timeless(json.loads(text))


@pytest.fixture(scope="module", params=["stock_build", "patched_build"])
def both(request):
    with (
        dummy_switch(request.getfixturevalue(request.param)) as switch,
        Controller("--no-default-flow") as ours,
        ofctl_rest() as ryu,
    ):
        point_at(switch, "br0", ours.target, ryu.target)
        ours.wait_for_switch(DPID)
        process.wait_for(lambda: ryu.api.get("/stats/switches"), "the switch to reach Ryu")
        yield Rig(switch, ours), ryu.api


def run_writes(rig, api):
    """Returns each write's reply, and what the switch then holds."""
    rig.reset()
    rig.switch.ofctl("mod-port", "br0", "p2", "forward")
    history = []
    requests = [("POST", path, {"dpid": DPID} | body) for path, body in WRITES]
    for request in [*requests, ("DELETE", f"flowentry/clear/{DPID}"), *requests[11:]]:
        reply = outcome(api, *request)
        api.get(f"/stats/desc/{DPID}")  # Ryu answers a write before the switch has read it.
        held = [
            sorted(rig.switch.ofctl("-OOpenFlow13", command, "br0").splitlines()[1:])
            for command in ("dump-groups", "dump-meters", "dump-ports-desc")
        ]
        history.append((request, reply, rig.dump(), held))
    return history


def test_writes_give_the_same_replies_and_flows(both):
    rig, ryu = both
    theirs, ours = run_writes(rig, ryu), run_writes(rig, rig.api)
    for expected, got in zip(theirs, ours, strict=True):
        assert got == expected
    assert len(ours[-1][2]) > len(MATCHES) + len(ACTIONS)


def test_reads_give_the_same_replies(both):
    rig, ryu = both
    run_writes(rig, rig.api)
    # Ryu cannot list a table that holds the experimenter action.
    assert ryu.send("GET", f"/stats/flow/{DPID}").status_code == 501
    rig.add(rule(UDP, priority=len(ACTIONS) - 1, table_id=2), "delete_strict")
    requests = [("GET", path) for path in READS]
    for name in ("flow", "flowdesc", "aggregateflow"):
        requests += [(m, f"{name}/{DPID}", body) for body in FILTERS for m in ("GET", "POST")]
    for request in requests:
        assert outcome(rig.api, *request) == outcome(ryu, *request), request


def test_these_requests_cover_every_resource_of_ryus():
    (source,) = install().parents[1].glob("lib/python3.9/site-packages/ryu/app/ofctl_rest.py")
    theirs = set(re.findall(r"uri = path \+ '/(\w+)", source.read_text()))
    tried = {path.split("/")[0] for path in [*READS, *(path for path, _ in WRITES)]}
    assert theirs - tried == {"queuedesc", "meterdesc"}  # Of OpenFlow 1.4 and 1.5.
