"""A redirect finds its host, and follows it."""

import socket

import pytest

from evs_tools import process
from evs_tools.netns import Namespace
from evs_tools.testbeds.base import DPID, EVENT_PORT
from evs_tools.testbeds.hosts import BROKER, SINK, SOURCE
from tests.controller.network import make_network
from tests.controller.rig import shared

_network, network = shared(make_network, "patched_build", "--gateway", f"{SINK.ip}/24")


def redirect(host, eth_type=0x0800, **more):
    match = {"dl_type": eth_type, "nw_proto": 17, "e_type": "T"}
    actions = [{"type": "SET_MOV_MAX", "value": 0}, {"type": "set_nw_dst", "nw_dst": host, **more}]
    return {"dpid": DPID, "priority": 9, "match": match, "actions": actions}


def neighbor(network):
    (only,) = network.api.get("/switches")[0]["neighbors"]
    return only


def wait_for_rule(network, text):
    def dump():
        return network.testbed.switch.ofctl("-OOpenFlow13", "dump-flows", "br0")

    process.wait_for(lambda: text in dump(), f"a flow with {text}")
    # Acknowledged means live, for whatever came before too.
    network.add({"dpid": DPID, "priority": 1, "table_id": 9})


def test_it_follows_a_new_mac_address_and_keeps_its_state(network):
    assert network.add(redirect(SINK.ip)).status_code == 200
    assert network.send(SOURCE, BROKER.ip, ["T,5"]) == {SINK: ["T,5"]}
    for mac in ("02:00:00:00:00:77", SINK.mac):
        network.ip(SINK, f"link set eth0 address {mac}")
        network.ip(SOURCE, "neighbor flush dev eth0")
        wait_for_rule(network, f"{mac}->eth_dst")
        assert network.send(SOURCE, BROKER.ip, ["T,4", "T,5"]) == {SINK: ["T,5"]}


def test_it_follows_its_host_to_another_port(network):
    network.add(redirect(SINK.ip))
    switch = network.testbed.switch
    switch.vsctl("del-port", SINK.name)
    switch.add_port("br0", SINK.name, 9)
    process.wait_for(lambda: neighbor(network)["port"] == 9, "the host to be found on port 9")
    # The host has sent nothing else, yet its events are not flooded.
    learnt = f"9     0  {SINK.mac}"
    process.wait_for(lambda: learnt in switch.appctl("fdb/show", "br0"), "NORMAL to learn the port")
    assert network.send(SOURCE, BROKER.ip, ["T,1"]) == {SINK: ["T,1"]}


def test_an_absent_host_is_reported_and_costs_no_event(network):
    reply = network.add(redirect("10.1.1.50"))
    assert reply.status_code == 202
    assert "cannot resolve 10.1.1.50" in reply.json()["warnings"][0]
    assert "cannot resolve 10.1.1.50" in network.api.get("/health")["problems"][0]
    assert network.api.get(f"/switches/{DPID}/rules")[0]["status"] == "unresolved"
    assert network.send(SOURCE, BROKER.ip, ["T,1"]) == {BROKER: ["T,1"]}

    network.ip(SINK, "address add 10.1.1.50/24 dev eth0")
    wait_for_rule(network, "10.1.1.50->ip_dst")
    assert network.send(SOURCE, BROKER.ip, ["T,2"]) == {SINK: ["T,2"]}
    assert network.api.get("/health")["status"] == "ok"

    network.ip(SINK, "address del 10.1.1.50/24 dev eth0")
    (problem,) = process.wait_for(lambda: network.api.get("/health")["problems"], "a report")
    assert "10.1.1.50 has stopped answering" in problem


@pytest.mark.parametrize(("router", "named"), [(SINK, {}), (BROKER, {"gateway": BROKER.ip})])
def test_it_goes_through_a_gateway(network, router, named):
    # Like a host behind the router, this address gets packets but answers no ARP.
    network.testbed.namespaces[router].run(
        "sh", "-c", "echo 1 > /proc/sys/net/ipv4/conf/eth0/arp_ignore"
    )
    network.ip(router, "address add 10.2.0.5/32 dev lo")
    assert network.add(redirect("10.2.0.5", **named)).status_code == 200
    assert neighbor(network)["address"] == router.ip
    other = SINK if router == BROKER else BROKER
    assert network.send(SOURCE, other.ip, ["T,1"]) == {router: ["T,1"]}


def test_it_reaches_a_host_behind_the_senders_port(network):
    with Namespace() as far:
        network.ip(SOURCE, f"link add far link eth0 netns {far.pid} type macvlan")
        far.run("ip", "-batch", "-", input="address add 10.1.1.60/24 dev far\nlink set far up")
        with far.entered(), socket.socket(type=socket.SOCK_DGRAM) as listener:
            listener.bind(("", EVENT_PORT))
            listener.settimeout(20)
            assert network.add(redirect("10.1.1.60")).status_code == 200
            network.api.post("/stats/flowentry/delete", {"dpid": DPID, "table_id": 253})
            assert network.send(SOURCE, BROKER.ip, ["T,5", "T,4", "T,6"]) == {}
            assert [listener.recv(99) for _ in range(2)] == [b"EVNT,T,5", b"EVNT,T,6"]


def test_it_works_on_ipv6(network):
    for role in (SINK, SOURCE, BROKER):
        network.ip(role, f"address add fd00::{role.number}/64 dev eth0 nodad")
    network.ip(SOURCE, f"neighbor replace fd00::3 lladdr {BROKER.mac} dev eth0")
    assert network.add(redirect("fd00::1", 0x86DD)).status_code == 200
    assert network.send(SOURCE, "fd00::3", ["T,1"]) == {SINK: ["T,1"]}


def test_nothing_is_left_when_the_rule_goes(network):
    network.add(redirect(SINK.ip))
    network.api.post("/stats/flowentry/delete_strict", redirect(SINK.ip))
    assert network.api.get("/switches")[0]["neighbors"] == []
    assert len(network.api.get(f"/stats/flow/{DPID}")[str(DPID)]) == 1
