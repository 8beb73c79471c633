"""Compiling rules, without a switch."""

import contextlib
import random

import pytest
from os_ken.lib import ofctl_v1_3
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from ryu_app.errors import BadInput
from ryu_app.openflow import wire
from ryu_app.rules import actions, gates, match
from ryu_app.rules.compiler import compile_flows
from ryu_app.rules.program import HAIRPIN, program_of
from tests.controller.rig import UDP, out, rule

TEMP = UDP | {"e_type": "TEMP"}
MAX = {"type": "SET_MAX", "value": 1}
NORMAL = {"type": "NORMAL"}
MAC = "SET_FIELD: {eth_dst:02:00:00:00:00:09}"
EITHER_WAY = ["OUTPUT:NORMAL", "OUTPUT:IN_PORT"]


def to(host):
    return {"type": "set_nw_dst", "nw_dst": host}


def ip(host):
    return f"SET_FIELD: {{ipv4_dst:{host}}}"


def compiled(body):
    return compile_flows(body, ofp.OFPFC_ADD)[1][0]


def words(fields, steps, known=("10.1.1.1",)):
    """Returns what os-ken reads in the instructions, when only the `known` hosts are resolved."""
    mod = compiled(rule(fields, steps))
    _, oxms, code = wire.unpack_flow_mod(mod.body)
    if mod.redirects:
        mac = bytes.fromhex("020000000009")
        code = program_of(mod.actions, oxms).instructions(lambda t: t.host in known and mac)
    code = code.replace(HAIRPIN, wire.output(ofp.OFPP_IN_PORT))  # As long, and os-ken can word it.
    parsed = [parser.OFPInstruction.parser(each, 0) for _, each in wire.tlvs(code)]
    return ["GATE" if w.startswith("EXPERIM") else w for w in ofctl_v1_3.actions_to_str(parsed)]


@pytest.mark.parametrize(
    ("fields", "steps", "expected"),
    [
        (TEMP, [], []),
        (TEMP, [MAX], ["GATE", "OUTPUT:NORMAL"]),
        (UDP, [MAX], ["GATE", "OUTPUT:NORMAL"]),
        (TEMP, [out(2), MAX], ["OUTPUT:2", "GATE"]),
        (TEMP, [MAX, {"type": "GOTO_TABLE", "table_id": 1}], ["GATE", "GOTO_TABLE:1"]),
        (TEMP, [to("10.1.1.1"), NORMAL], [MAC, ip("10.1.1.1"), *EITHER_WAY]),
        (TEMP, [MAX, to("10.1.1.1")], [MAC, "GATE", ip("10.1.1.1"), *EITHER_WAY]),
        (TEMP, [to("10.1.1.1"), out(2)], [ip("10.1.1.1"), "OUTPUT:2"]),
        (UDP, [to("10.1.1.1"), NORMAL], [ip("10.1.1.1"), "OUTPUT:NORMAL"]),
        (TEMP, [to("10.1.1.7"), MAX], ["GATE", "OUTPUT:NORMAL"]),
        (TEMP, [NORMAL, to("10.1.1.7"), NORMAL], ["OUTPUT:NORMAL"]),
        (TEMP, [NORMAL, to("10.1.1.1")], ["OUTPUT:NORMAL", MAC, ip("10.1.1.1"), *EITHER_WAY]),
    ],
)
def test_what_a_rule_on_events_implies(fields, steps, expected):
    assert words(fields, steps) == expected


def test_a_window_is_one_gate_on_the_wire():
    window = [{"type": "set_win", "val": 100}, {"type": "SET_MOV_MAX", "value": -2}]
    (gate,) = wire.gates_in(wire.unpack_flow_mod(compiled(rule(TEMP, window)).body)[2])
    assert gate == bytes.fromhex(
        "ffff 0028 000e5653 0000 0005 00000000 0000000000000001 fffffffffffffffe 0000000000000064"
    )


def test_spellings_of_one_rule_compile_alike():
    old = {"dl_type": "0x800", "nw_proto": 17, "tp_dst": "9", "nw_dst": "10.1.2.3/16"}
    new = {"ipv4_dst": "10.1.0.0/255.255.0.0", "udp_dst": 9, "ip_proto": 17, "eth_type": 2048}
    one = rule(old | {"e_attr1": "8e1"}, [{"type": "set_cmp", "val": 1}])
    other = rule(new | {"e_attr1": 80}, [{"type": "ATTR_CMP", "value": 1}, out("NORMAL")])
    assert compiled(one).body == compiled(other).body


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (rule(prority=1), 'unknown key "prority"; did you mean "priority"?'),
        (rule(nw_dst="10.0.0.1"), 'put it inside "match"'),
        ({"match": {}}, 'missing key "dpid"'),
        (rule(priority=65536), "priority: 65536 is out of range; use 0 to 65535"),
        (rule(priority=True), "priority: true is not an integer"),
        (rule(table_id="ALL"), "serves only to delete"),
        (rule(UDP | {"e_typ": "T"}), 'match: unknown field "e_typ"; did you mean "e_type"?'),
        (rule({"e_type": "T"}), 'e_type needs "dl_type": 2048 (IPv4) or 34525 (IPv6) and "nw_pr'),
        (rule({"nw_dst": "10.0.0.1"}), 'nw_dst needs "dl_type": 2048'),
        (rule({"dl_type": 2048, "tp_dst": 9}), 'tp_dst needs "nw_proto"'),
        (rule({"vlan_pcp": 1}), 'vlan_pcp needs "dl_vlan"'),
        (rule(UDP | {"eth_type": 2048}), "dl_type and eth_type are the same field"),
        (rule(UDP | {"nw_dst": "10.1.1"}), 'nw_dst: "10.1.1" is not an IPv4 address'),
        (rule(UDP | {"nw_dst": "10.1.1.0/33"}), "out of range; use 0 to 32"),
        (rule(UDP | {"tp_dst": "1/1"}), "takes no mask"),
        (rule(UDP | {"ip_dscp": 64}), "ip_dscp: 64 is out of range; use 0 to 63"),
        (rule(UDP | {"tp_dst": [1]}), "tp_dst: [1] is neither"),
        (rule(UDP | {"e_type": "x" * 256}), "1 to 255 bytes, not 256"),
        (rule(UDP | {"e_type": "a,b"}), "remove commas"),
        (rule(UDP | {"e_attr1": "hot"}), 'e_attr1: "hot" is not a number'),
        (rule(TEMP, [{"type": "SETMAX"}]), 'unknown action "SETMAX"; did you mean "SET_MAX"?'),
        (rule(TEMP, [{"type": "DROP"}]), '"actions": [] drops'),
        (rule(TEMP, ["OUTPUT:2"]), "is not an object such as"),
        (rule(TEMP, [{"type": "OUTPUT"}]), 'actions[0] (OUTPUT): missing key "port"'),
        (rule(TEMP, [out("NORML")]), 'did you mean "NORMAL"?'),
        (rule(TEMP, [MAX, out(1) | {"prot": 1}]), 'actions[1] (OUTPUT): unknown key "prot"'),
        (rule(TEMP, [MAX | {"val": 2}]), "the same operand"),
        (rule(TEMP, [{"type": "ATTR_CMP", "val": 3}]), "use 0 to 2"),
        (rule(TEMP, [{"type": "SET_WIN", "val": 3}, NORMAL]), "needs SET_WIN_MAX or SET_MOV_MAX"),
        (rule(TEMP, [{"type": "SET_WIN_MAX", "val": 3}]), "needs SET_WIN just before"),
        (rule(TEMP, [{"type": "WRITE_ACTIONS", "actions": [MAX]}]), "a gate cannot be in WRITE"),
        (rule(TEMP, [{"type": "SET_FIELD", "field": "e_attr1", "value": 1}]), "but not set"),
        (rule(TEMP, [MAX, {"type": "SET_TP_DST", "tp_dst": 1}]), "nothing is output"),
        (rule(TEMP, [to("10.1.1.1") | {"gateway": "10.1.1.9"}, out(1)]), '"gateway" applies only'),
        (rule(TEMP, [out(1)] * 5000), "too long for one OpenFlow message"),
        ([rule(), rule(), rule(cookie=-1)], "rule [2]: cookie: -1 is out of range"),
        ([rule(), rule(dpid=2)], "a batch is for one switch"),
        ([], "the batch is empty"),
        ("add", '"add" is not an object'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_rules_are_refused_by_name(body, message):
    with pytest.raises(BadInput) as caught:
        compiled(body)
    assert message in str(caught.value)


ODD_VALUES = [
    0,
    1,
    17,
    2048,
    -1,
    2**64,
    10**400,
    0.5,
    1e300,
    True,
    None,
    [],
    {},
    [{}],
    "",
    "/",
    "1/",
]
ODD_VALUES += [
    "1/1",
    "\u00b2",
    "1/\u00b2",
    "\ud800",
    "\0",
    "1e999",
    "ALL",
    "base64",
    "nw_dst",
    "reg1",
]
ODD_VALUES += ["10.1.1.1", "10.0.0.0/8", "0.0.0.0", "fd00::1", "fe80::1%a", "02:00:00:00:00:01"]


def test_any_value_under_any_key_is_compiled_or_refused():
    rng, accepted = random.Random(1), 0
    forms = list((actions.ACTIONS | actions.INSTRUCTIONS | gates.BY_TYPE).items())
    fields = [*match.FIELDS, *match.OLD_NAMES]
    for _ in range(30_000):
        body = rule(rng.choice([{}, UDP, TEMP, TEMP | {"dl_type": 0x86DD}]))
        if rng.random() < 0.4:
            body["match"] = body["match"] | {rng.choice(fields): rng.choice(ODD_VALUES)}
        else:
            name, form = rng.choice(forms)
            operands = {key: rng.choice(ODD_VALUES) for key in form.keys if rng.random() < 0.8}
            body["actions"] = [{"type": name, **operands}, NORMAL]
        with contextlib.suppress(BadInput):
            accepted += bool(compiled(body))
    assert accepted > 3000
