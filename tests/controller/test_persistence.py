"""Rules outlive switches and controllers."""

import contextlib
import random
import time

from evs_tools import process
from evs_tools.client import Rejected
from tests.controller.rig import DEFAULT, DPID, UDP, out, rule, udp_rule

METER = {"dpid": DPID, "flags": "KBPS", "bands": [{"type": "DROP", "rate": 1000}]}
GROUP = {"dpid": DPID, "type": "SELECT", "buckets": [{"weight": 2, "actions": [out(1)]}]}
MATCHES = [
    {"in_port": [1, 2, "LOCAL"]},
    {"dl_dst": ["02:00:00:00:00:01", "02:00:00:00:00:00/ff:00:00:00:00:00"]},
    {"dl_vlan": [5, "0x1000/0x1000", "0x0000", "0x1005/0xffff", "0x1004/0x1ffc"]},
    {"metadata": [1, "1/1", "3/0xffffffffffffffff", "0/0"], "reg1": [7, "4/4"]},
    {"dl_type": [0x800], "nw_dst": ["10.0.0.1", "10.0.0.1/32", "10.0.0.7/24", "10.0.0.0/8"]},
    {"dl_type": [0x800], "nw_proto": [6, 17], "tp_dst": [1, 2], "ip_dscp": [0, 46]},
    {"dl_type": [0x86DD], "ipv6_dst": ["fd00::1", "fd00::/8", "::/0"]},
    {"dl_type": [0x806], "nw_src": ["10.0.0.1", "10.0.0.0/8"], "arp_op": [1, 2]},
]
ACTIONS = [
    [],
    [out(1)],
    [out(2), out("CONTROLLER")],
    [{"type": "GROUP", "group_id": 1}],
    [{"type": "WRITE_ACTIONS", "actions": [{"type": "GROUP", "group_id": 2}, out(1)]}],
    [out(3), {"type": "METER", "meter_id": 1}],
    [{"type": "GOTO_TABLE", "table_id": 9}, {"type": "WRITE_METADATA", "metadata": 1}],
    [{"type": "SET_DL_SRC", "dl_src": "02:00:00:00:00:07"}, {"type": "CLEAR_ACTIONS"}, out(2)],
]


def random_flow(rng):
    command = rng.choice(["add"] * 12 + ["modify", "modify_strict", "delete", "delete_strict"])
    fields = {}
    for group in rng.sample(MATCHES[:4], rng.randint(0, 1)) + rng.sample(MATCHES[4:], 1):
        fields |= dict(list(group.items())[: rng.randint(0, len(group))])
    match = {key: rng.choice(choices) for key, choices in fields.items()}
    flow = rule(match, rng.choice(ACTIONS), command=command, priority=rng.randint(1, 2))
    flow |= {"table_id": rng.randint(0, 1), "cookie": rng.randint(0, 3)}
    if command != "add":
        flow |= rng.choice([{}, {"cookie_mask": 1}, {"out_port": 1}, {"out_group": 2}])
    return flow | ({"table_id": "ALL"} if "delete" in command and rng.random() < 0.3 else {})


def everything(rig):
    def dump(what):
        return sorted(rig.switch.ofctl("-OOpenFlow13", what, "br0").splitlines()[1:])

    return rig.dump(), dump("dump-groups"), dump("dump-meters")


def test_the_store_mirrors_the_switch_through_random_changes(stock):
    rng = random.Random(1)
    for _ in range(60):
        for kind, body in (("group", GROUP), ("meter", METER)):
            for number in (1, 2):
                verb = "delete" if rng.random() < 0.05 else "add"
                with contextlib.suppress(Rejected):
                    stock.api.post(f"/stats/{kind}entry/{verb}", body | {f"{kind}_id": number})
        for size in (1, 1, 6, 30):
            with contextlib.suppress(Rejected):  # Some use a group or meter that is gone.
                stock.add([random_flow(rng) for _ in range(size)])
        assert stock.api.post(f"/switches/{DPID}/repair") == {"changes": 0}
        assert len(stock.api.get(f"/switches/{DPID}/rules")) == len(stock.dump())

    before = everything(stock)
    assert len(before[0]) > 20
    stock.restart_controller()
    assert stock.metric("evs_corrections_total") == 0
    stock.stop_switch()
    stock.start_switch()
    assert everything(stock) == before


def test_reconnecting_changes_only_what_differs_and_spares_others_flows(stock):
    stock.add([udp_rule(port, [out(1)]) for port in (1, 2, 3)])
    stock.controller.stop(kill=True)
    stock.switch.ofctl("add-flow", "br0", "priority=7,arp,actions=flood")
    stock.switch.ofctl("add-flow", "br0", "priority=0,actions=output:3")
    expected = stock.dump()
    stock.switch.ofctl("del-flows", "br0", "udp,tp_dst=1")
    stock.switch.ofctl("mod-flows", "br0", "udp,tp_dst=2,actions=drop")
    stock.start_controller()
    assert stock.dump() == expected
    assert stock.metric("evs_corrections_total") == 2


def test_a_rule_that_timed_out_stays_gone(stock):
    stock.add([udp_rule(1, idle_timeout=1), udp_rule(2, hard_timeout=1)])
    stock.add([udp_rule(3, idle_timeout=600), udp_rule(4, hard_timeout=600)])
    assert {flow["flags"] for flow in stock.stats()} == {0}
    process.wait_for(lambda: len(stock.rules()) == 2, "two rules to time out")

    stock.add([udp_rule(5, idle_timeout=2), udp_rule(6, hard_timeout=2)])
    stock.controller.stop(kill=True)
    process.wait_for(lambda: len(stock.dump()) == 3, "two more to time out unobserved")
    stock.start_controller()
    assert len(stock.rules()) == 2

    stock.add([udp_rule(7, idle_timeout=1), udp_rule(8, hard_timeout=1)])
    stock.stop_switch()
    time.sleep(1.1)
    stock.start_switch()
    flows = {flow["match"]["tp_dst"]: flow for flow in stock.stats()}
    assert flows.keys() == {3, 4}
    assert 500 < flows[4]["hard_timeout"] < 598


def test_rules_are_listed_while_their_switch_is_away(stock):
    stock.add(udp_rule(1))
    stock.stop_switch()
    try:
        assert [each["status"] for each in stock.rules()] == ["offline"]
        assert "not connected, and has 1 stored" in stock.api.get("/health")["problems"][1]
        assert stock.api.send("POST", "/stats/flowentry/add", json=udp_rule(2)).status_code == 404
        stock.api.delete(f"/switches/{DPID}")
        assert stock.api.get("/switches") == []
    finally:
        stock.start_switch()
    assert stock.dump() == [DEFAULT]


def test_rules_that_a_switch_will_not_take_back_are_kept_and_reported(patched, stock_build):
    patched.add([rule(UDP | {"e_type": "A"}), rule(UDP | {"e_type": "B"}), udp_rule(1)])
    patched.stop_switch()
    build, patched.switch.build = patched.switch.build, stock_build
    try:
        patched.start_switch()
        assert patched.dump() == [DEFAULT, "priority=5,udp,tp_dst=1 actions=drop"]
        (problem,) = patched.api.get("/health")["problems"]
        assert "refused 2 stored rules: the switch is unpatched" in problem
        refused = [each["id"] for each in patched.rules() if each["status"] == "refused"]
        patched.api.delete(f"/switches/{DPID}/rules/{refused[0]}")
    finally:
        patched.stop_switch()
        patched.switch.build = build
        patched.start_switch()
    assert [each["status"] for each in patched.rules()] == ["live", "live"]
