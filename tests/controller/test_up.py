"""evs up and down, on interfaces in a namespace of their own."""

import json
import re

import pytest

from evs_tools import process
from tests.controller.machine import SWITCH

RULE = {
    "priority": 9,
    "match": {"dl_type": 2048, "nw_proto": 17, "e_type": "T"},
    "actions": [{"type": "SET_MIN", "value": 5}],
}


def test_up_down_up(machine):
    facts = json.loads(machine.evs("up", "eth1", "eth2", "--json"))
    assert (facts["dpid"], facts["ports"]) == (1, {"eth1": 1, "eth2": 2})
    assert machine.first_to_arrive(b"EVNT,T,1") == b"EVNT,T,1"
    machine.evs("rules", "add", "-", input=json.dumps(RULE))
    assert "problem " not in machine.evs("doctor")

    assert machine.evs("down") == "Stopped ovs-vswitchd, ovsdb-server, controller\n"
    assert not re.search("evs0|ovs-netdev|xdp|PROMISC", machine.ip("link"))
    assert machine.evs("down").startswith("Nothing runs")

    machine.evs("up", "eth2", "eth1", "--ports", "afpacket")
    assert machine.first_to_arrive(b"EVNT,T,1", b"EVNT,T,6") == b"EVNT,T,6"


def test_up_refuses_what_would_do_harm_and_leaves_nothing(machine):
    machine.ip("address add 192.0.2.1/24 dev eth2")
    machine.ip("link add jumbo mtu 9000 type veth peer name ovs-netdev")
    for args, message in [
        (["eth7"], "there is no interface eth7; there are: lo, "),
        (["lo"], "not an Ethernet interface"),
        (["eth1", "eth2"], "eth2 has the address 192.0.2.1"),
        (["eth1", "--listen", "0.0.0.0:8080"], "needs a token"),
        (["eth1", "--bridge", "a-name-too-long-for-linux"], "cannot name a bridge"),
        (["eth1", "--bridge", "eth2"], "there is an interface eth2 already"),
        (["jumbo", "--ports", "afxdp"], "cannot carry an MTU of 9000"),
        (["eth1"], "another switch may be using the userspace datapath"),
    ]:
        with pytest.raises(process.CommandError) as caught:
            machine.evs("up", *args)
        assert message in caught.value.stderr
        assert machine.evs("down").startswith("Nothing runs")
    machine.ip("link del jumbo")
    machine.evs("up", "eth1")
    machine.kill(SWITCH)
    machine.evs("down")
    assert not re.search("evs0|ovs-netdev|xdp|PROMISC", machine.ip("link"))
