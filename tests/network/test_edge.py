"""Each event meets the queries once, and one switch at a time looks for a consumer."""

import time
from contextlib import contextmanager

import pytest

from evs_tools import process
from evs_tools.client import Rejected
from evs_tools.controller import Controller
from experiments.sites_rig import HOST, SINK, UPLINK, Sites
from ryu_app.openflow import probes
from ryu_app.queries.compiler import compile_module
from ryu_app.queries.linker import Program
from tests.formats.wire import fragments
from tests.network.rig import HEAD
from tests.queries.rig import frame

DROP = "DROP FROM TEMP WHERE celsius < 0"
PASSING = HEAD.replace(" VIRTUAL", "") + DROP
EVENT = frame("TEMP,1,a")
SHOW = {"command": "object/show", "kind": "program", "name": "queries"}


@contextmanager
def network(ovs, dpids, fanout=0):
    with Sites(ovs, dpids, fanout) as sites, Controller() as controller:
        yield sites, controller
        assert "Traceback" not in controller.log(), controller.log()


def n_evaluations(sites, host, event=EVENT, dpids=(1, 2)):
    def count():
        programs = sites.control(dict.fromkeys(dpids, SHOW)).values()
        return sum(each["listeners"][0]["events"] for each in programs)

    before = count()
    sites.receive(host, event)
    sites.switch.appctl("evs/sync", "s1")
    return count() - before


def wait_for_links(controller, n):
    def count():
        return sum(len(each["link_ports"]) for each in controller.api.get("/network")["switches"])

    process.wait_for(lambda: count() == n, f"{n} ends of links")


def wait_for_edge(sites, dpid):
    def flows():
        return sites.switch.ofctl("--no-names", "dump-flows", f"s{dpid}", "table=252")

    process.wait_for(lambda: f"in_port={HOST} " in flows(), "the host's port to settle")
    sites.switch.appctl("evs/sync", f"s{dpid}")


def test_a_new_link_needs_no_probe(sanitized_build):
    with network(sanitized_build, [1, 2]) as (sites, controller):
        sites.connect(controller)
        controller.api.call("PUT", "/queries/q", content=PASSING)
        wait_for_edge(sites, 2)
        assert n_evaluations(sites, 1) == 1
        (stamped,) = [each for _, each in sites.sent() if each[26:] == EVENT[26:]]
        assert stamped[15] == 3
        assert n_evaluations(sites, 2, stamped) == 1  # A host cannot pass for a switch.

        controller.stop(kill=True)
        sites.link("s1", UPLINK, "s2", UPLINK)
        sites.sent()
        assert n_evaluations(sites, 1) == 1
        assert [dpid for dpid, each in sites.sent() if each == stamped] == [1, 2]


def test_a_host_between_two_switches(sanitized_build):
    with network(sanitized_build, [1, 2]) as (sites, controller):
        sites.add_plain("plain")
        for dpid in (1, 2):
            sites.link("plain", 10 + dpid, f"s{dpid}", UPLINK)
        sites.connect(controller)
        wait_for_links(controller, 2)

        # What has left one switch is not evaluated again, even in fragments.
        for source, src, dst in (
            ("10.1.1.3", "10.1.1.2", "10.1.1.3"),
            ("[fd00::3]", "fd00::2", "fd00::3"),
        ):
            controller.api.call("PUT", "/queries/q", content=PASSING.replace("10.1.1.3", source))
            pieces = fragments(b"EVNT,TEMP,1," + b"a" * 100, size=64, src=src, dst=dst)
            sites.sent()
            assert sum(n_evaluations(sites, 1, each) for each in pieces) == 1
            left = [each for dpid, each in sites.sent() if dpid == 2 and each[-8:] == b"a" * 8]
            assert len(left) == 2
            assert sum(n_evaluations(sites, "plain", each) for each in left) == 0

        controller.api.call("PUT", "/queries/q", content=PASSING)
        sites.receive(2, probes.probe(EVENT[:6], "10.1.1.9", None, None))  # Now all know its port.
        assert [n_evaluations(sites, host) for host in ("plain", 1)] == [1, 1]

        # Both switches get what is sent to a group, or to a virtual address.
        controller.api.call("PUT", "/queries/q", content=PASSING.replace("10.1.1.3", "239.0.0.3"))
        to_group = probes.group_mac("239.0.0.3") + frame("TEMP,1,a", dst="239.0.0.3")[6:]
        assert [n_evaluations(sites, host, to_group) for host in ("plain", 1, 2)] == [1, 1, 1]

        controller.api.call("PUT", "/queries/q", content=HEAD + DROP)
        (listener,) = Program([compile_module("q", HEAD + DROP)]).listeners.values()
        to_virtual = listener.mac + EVENT[6:]
        assert [n_evaluations(sites, host, to_virtual) for host in ("plain", 1, 2)] == [1, 1, 1]


def test_one_switch_at_a_time_broadcasts_for_a_consumer(sanitized_build):
    text = HEAD.replace("239.1.1.1", SINK) + "INSERT INTO out SELECT * FROM TEMP"
    with network(sanitized_build, range(1, 13), fanout=3) as (sites, controller):
        (answering,) = sites.switch.ofctl("--no-stats", "dump-flows", "sink").strip().split("\n")
        sites.switch.ofctl("del-flows", "sink")
        sites.link("s11", 9, "s5", 9)  # Only probes cross this loop, as under a spanning tree.
        for name in ("s11", "s5"):
            sites.switch.ofctl("mod-port", name, "9", "no-flood")
        sites.connect(controller)
        wait_for_links(controller, 24)

        start, askers = time.monotonic(), []
        assert "cannot resolve" in str(controller.api.call("PUT", "/queries/q", content=text))

        def have_taken_turns():
            sent = (each for dpid, each in sites.sent() if dpid == 1)
            askers.extend(each[6:12] for each in sent if each[12:14] == b"\x08\x06")
            return len(set(askers)) >= 3

        process.wait_for(have_taken_turns, "three switches to ask")
        assert len(askers) <= 4 + 2 * (time.monotonic() - start)

        sites.switch.ofctl("add-flow", "sink", answering)

        def ports():
            return [each["neighbors"][0]["port"] for each in controller.api.get("/switches")]

        process.wait_for(lambda: ports() == [UPLINK] * 12, "every switch to find it")


def test_the_edge_follows_placement_and_declarations(sanitized_build):
    """Switches 1, 2 and 3 are in a line, and the events flood along it."""
    with network(sanitized_build, [1, 2, 3], fanout=1) as (sites, controller):
        api = controller.api

        def settles_at(n, dpids=(1, 2, 3), host=3):
            process.wait_for(
                lambda: n_evaluations(sites, host, dpids=dpids) == n, f"{n} evaluations of an event"
            )

        api.call("PUT", "/queries/q", content=PASSING)
        for dpid in (1, 3, 2):
            sites.connect(controller, [dpid])
        settles_at(1)
        api.call("PUT", "/network/ports/1", json={"edge": [UPLINK + 1]})
        settles_at(2)
        api.call("PUT", "/network/ports/3", json={"links": [1]})
        settles_at(1)
        for dpid in (1, 3):
            api.call("PUT", f"/network/ports/{dpid}", json={})
        api.call("PUT", "/queries/q", content=PASSING, params={"dpid": 1})
        settles_at(1, [1])
        api.call("PUT", "/network/groups/ends", json={"dpids": [1, 3]})
        api.call("PUT", "/queries/q", content=PASSING, params={"group": "ends"})
        settles_at(1, [1, 3])
        sites.receive(1, probes.probe(EVENT[:6], "10.1.1.9", None, None))
        settles_at(1, [1, 3], host=2)

        links = [each["link_ports"] for each in api.get("/network")["switches"]]
        assert links == [[UPLINK + 1], [UPLINK, UPLINK + 1], [UPLINK]]
        sites.switch.stop()
        controller.stop(kill=True)
        controller.start()
        assert [each["link_ports"] for each in api.get("/network")["switches"]] == links
        with pytest.raises(Rejected, match="both"):
            api.call("PUT", "/network/ports/1", json={"edge": [1], "links": [1]})
