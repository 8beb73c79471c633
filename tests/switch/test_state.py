"""A gate's counts and state belong to its rule."""

import pytest

from evs_tools import frames
from evs_tools.process import CommandError, wait_for
from tests.switch.bridge import events

RULE = "udp,e_type=T,actions=mov_max:20,output:2"


def test_159_of_5050(bridge):
    bridge.add(RULE)
    sent = [f"T,{value}" for last in range(100) for value in range(last + 1)]
    expected = [20, *(value for last in range(21, 100) for value in (last - 1, last))]
    assert (len(sent), len(expected)) == (5050, 159)
    assert bridge.through(*sent) == [f"T,{value}" for value in expected]


def test_counts_and_state_can_be_read(bridge):
    bridge.add("priority=9,udp,actions=set_win:3,win_max:5,output:2")
    bridge.send([*events("A,6", "A,x", "A,7.5", "A,9", "A,8", "A,7", "B,1"), frames.udp(b"hello")])
    (gate,) = bridge.gates()
    assert gate == {
        "id": gate["id"],
        "gate": "set_win:3,win_max:5",
        **{"passed": 4, "dropped": 3, "absent": 1, "non_events": 1, "untracked": 0, "n_types": 2},
        "state": [
            {"type": "A", "threshold": "7.5", "seen": 3},
            {"type": "B", "threshold": "5", "seen": 1},
        ],
    }
    assert bridge.gates(ids=[gate["id"], 12345], types=0) == [gate | {"state": []}]

    shown = bridge.switch.appctl("evs/show", "br0")
    assert shown.startswith("table=0, priority=9,udp\n  set_win:3,win_max:5  absent=1 dropped=3")
    assert "seen=3 threshold=7.5 type=A" in shown


@pytest.mark.parametrize(
    ("command", "flow"),
    [
        ("add-flow", RULE),
        ("add-flow", "udp,e_type=U,actions=mov_max:20,output:2"),
        ("mod-flows", "udp,actions=set_max:1000,mov_max:20,output:3,output:2"),
        ("--strict mod-flows", "udp,e_type=T,actions=clone(mov_max:20,output:2)"),
    ],
)
def test_state_survives_a_change_that_keeps_the_gate(bridge, command, flow):
    bridge.add(RULE)
    assert bridge.through("T,50") == ["T,50"]
    bridge.ofctl(command, flow)
    assert bridge.through("T,49", "T,50") == ["T,50"]


def test_a_changed_gate_starts_afresh(bridge):
    bridge.add(RULE)
    assert bridge.through("T,50") == ["T,50"]
    bridge.add(RULE.replace("20", "21"))
    assert bridge.through("T,20", "T,21") == ["T,21"]


def test_rules_made_by_one_modify_share_nothing(bridge):
    bridge.add(*(f"udp,tp_src={port},e_type=T,actions=drop" for port in (1, 2, 3)))
    bridge.ofctl("mod-flows", "udp,actions=mov_max:0,output:2")
    for port, value in (1, 30), (2, 20), (3, 10), (1, 29):
        bridge.send(events(f"T,{value}", source=port))
    assert bridge.payloads() == ["T,30", "T,20", "T,10"]


def test_a_type_stays_named_through_a_loose_modify(bridge):
    bridge.add("udp,e_type=T,actions=drop")
    bridge.ofctl("mod-flows", "actions=output:2")
    bridge.call("revalidator/wait")
    bridge.call("revalidator/wait")
    assert bridge.through("T", "U") == ["T"]


def test_a_failed_bundle_changes_nothing(bridge):
    bridge.add(RULE)
    assert bridge.through("T,50") == ["T,50"]
    with pytest.raises(CommandError):
        bridge.add(RULE.replace("20", "0"), RULE, "udp,e_type=U,actions=mov_max:1,group:9")
    assert bridge.through("T,49", "T,50") == ["T,50"]
    assert len(bridge.gates()) == 1


@pytest.mark.parametrize("removal", ["del-flows", "del-br"])
def test_removing_a_rule_frees_its_state(bridge, removal):
    bridge.switch.vsctl("set", "Open_vSwitch", ".", "other_config:emc-insert-inv-prob=1")
    bridge.switch.add_bridge("spare")  # It keeps the datapath.
    bridge.add("udp,actions=mov_max:20,output:2")
    bridge.through(*(f"T{i},50" for i in range(100)))
    assert not bridge.call("evs/memory").startswith("gates: 1\nstate: 0 ")

    if removal == "del-br":
        bridge.switch.vsctl("del-br", "br0")
    else:
        bridge.ofctl("del-flows")
    wait_for(lambda: bridge.call("evs/memory").startswith("gates: 0\nstate: 0 "), "the state to go")


def test_a_deleted_rule_comes_back_afresh(bridge):
    bridge.add(RULE)
    assert bridge.through("T,50") == ["T,50"]
    bridge.add("delete udp", RULE)
    assert bridge.through("T,20") == ["T,20"]


def test_state_outlives_datapath_flows(bridge):
    bridge.add(RULE)
    assert bridge.through("T,50") == ["T,50"]
    bridge.call("revalidator/purge")
    assert bridge.datapath_flows() == []
    assert bridge.through("T,49", "T,51") == ["T,51"]
