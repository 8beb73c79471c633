"""Several switches under the controller. Each is a process of its own, on a clock that we set."""

import json
import os
import signal
import sys
from contextlib import ExitStack, contextmanager

import pytest

from evs_tools import process
from evs_tools.client import Rejected
from evs_tools.controller import Controller
from experiments.sites_rig import UPLINK, Sites
from tests.network.test_summaries import skewed
from tests.queries.rig import frame, nanoseconds

HEAD = """
CREATE SOURCE TEMP (celsius FLOAT, sensor TEXT) FORMAT EVNT AT '10.1.1.3:9877' VIRTUAL;
CREATE STREAM out AT '239.1.1.1:1001';
"""
COUNT = """INSERT INTO out SELECT count(*) AS n, missing FROM TEMP
    GROUP BY TUMBLE(10 SECONDS) ACROSS SWITCHES WITH (wait = 2 SECONDS)"""
MEAN = "INSERT INTO out MONITOR avg(celsius) > 30 FROM TEMP PARTITION BY sensor"


class Net:
    def __init__(self, stack, ovs):
        self.controller = stack.enter_context(Controller())
        self.api = self.controller.api
        self.sites = {dpid: stack.enter_context(Sites(ovs, [dpid])) for dpid in (1, 2, 3)}
        self.now, self._got = 0, []
        self.advance(0)
        for sites in self.sites.values():
            sites.connect(self.controller)

    def put(self, text, **options):
        return self.api.call("PUT", "/queries/q", content=HEAD + text, params=options)["warnings"]

    def start(self, text, **options):
        assert self.put(text, **options) == []
        self.advance(100)

    def status(self):
        return self.api.get("/queries/q")

    def states(self):
        return {each["dpid"]: each["state"] for each in self.status()["switches"]}

    def advance(self, seconds, dpids=(1, 2, 3)):
        self.now += seconds
        for dpid in dpids:
            self.sites[dpid].replay(nanoseconds(self.now), {})

    def send(self, dpid, *events):
        packets = [frame(f"TEMP,{event}") for event in events]
        self.sites[dpid].replay(nanoseconds(self.now), {dpid: packets})

    def take(self, n, *names):
        """Waits for exactly `n` derived events."""

        def has_them():
            sent = (each for sites in self.sites.values() for _, each in sites.sent())
            self._got += [json.loads(each[42:]) for each in sent if each[12:14] == b"\x08\0"]
            return len(self._got) >= n

        process.wait_for(has_them, "the results")
        got, self._got = self._got, []
        assert len(got) == n
        return [tuple(each[name] for name in names) for each in got] if names else got

    def wait_for_sites(self, n):
        process.wait_for(lambda: self.status()["statements"][0]["sites"] == n, f"{n} sites")

    def wait_for_missing(self, dpids):
        """The status follows the result."""
        process.wait_for(lambda: self.status()["statements"][0]["missing"] == dpids, "the status")

    def evs(self, *args):
        return process.run(sys.executable, "-m", "evs_tools", *args, "--url", self.controller.url)

    @contextmanager
    def frozen(self, dpid):
        os.kill(self.sites[dpid].switch.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.sites[dpid].switch.pid, signal.SIGCONT)

    @contextmanager
    def disconnected(self, dpid):
        """The switch keeps its flows, as it does when its link to the controller fails."""
        switch = self.sites[dpid].switch
        switch.vsctl("set", "Controller", f"s{dpid}", 'target="unix:nowhere"')
        process.wait_for(lambda: dpid not in self.api.get("/stats/switches"), "it to disconnect")
        try:
            yield
        finally:
            self.sites[dpid].connect(self.controller)

    @contextmanager
    def without_controller(self):
        self.controller.stop(kill=True)
        try:
            yield
        finally:
            self.controller.start()
            for dpid in self.sites:
                self.controller.wait_for_switch(dpid)


@pytest.fixture(scope="module")
def _net(patched_build):
    with ExitStack() as stack:
        yield Net(stack, patched_build)


@pytest.fixture
def net(_net):
    yield _net
    for query in _net.api.get("/queries"):
        _net.api.delete(f"/queries/{query['name']}")
    _net.advance(100 - _net.now % 100)
    _net.take(0)


def test_merged_windows_equal_those_of_one_switch(net, rig):
    texts = [
        """INSERT INTO out SELECT length(sensor) AS size, count(*) AS n, sum(celsius) AS total,
            avg(celsius) AS mean, round(stddev(celsius), 6) AS spread, min(sensor) AS least,
            max(celsius) AS most, approx_count_distinct(sensor) AS sensors,
            approx_percentile(celsius, 0.9) AS p90, approx_frequency(sensor, 's1') AS ones
            FROM TEMP GROUP BY length(sensor), TUMBLE(10 SECONDS) HAVING n > 1""",
        """INSERT INTO out SELECT top_k(sensor, 20) AS key, estimate, margin FROM TEMP
            GROUP BY TUMBLE(10 SECONDS)""",
        """INSERT INTO out SELECT top_changes(sensor, 0.2) AS key, estimate FROM TEMP
            GROUP BY HOP(20 SECONDS, 10 SECONDS) HAVING window_end % 100 = 10""",
        """INSERT INTO out SELECT sensor, celsius, count(*) AS n FROM TEMP
            WHERE length(sensor) > 20 GROUP BY sensor, celsius, TUMBLE(10 SECONDS)""",
    ]
    events = [f"{i % 97 - 9},{key}" for i, key in enumerate(skewed(1, 6000))]
    events += [f",{'long' * 10}"] * 3
    rig.start(";".join(texts), at=net.now + 100)
    rig.feed((net.now + 100, frame(f"TEMP,{event}")) for event in events)
    rig.advance(net.now + 110)
    expected = [each | {"partial": False} for each in rig.objects()]

    net.start(";".join(f"{text} ACROSS SWITCHES" for text in texts))
    for dpid in net.sites:
        net.send(dpid, *events[dpid - 1 :: 3])
    net.advance(10)
    got = net.take(len(expected))
    assert len(expected) > 26
    assert sorted(map(repr, got)) == sorted(map(repr, expected))

    net.api.delete("/queries/q")
    net.advance(10)


def test_a_window_says_that_it_lacks_a_switch(net):
    net.start(COUNT)
    net.send(1, "1,a")
    net.advance(10)
    assert net.take(1, "n", "partial", "missing") == [(1, False, 0)]

    for dpid in net.sites:
        net.send(dpid, *["1,a"] * 10**dpid)
    with net.frozen(2):
        net.advance(10, [1, 3])
        assert net.take(1, "n", "partial", "missing") == [(1010, True, 1)]
        net.wait_for_missing([2])
        assert net.states() == {1: "installed", 2: "not answering", 3: "installed"}
    net.advance(0)
    assert net.take(1, "n", "partial", "missing") == [(100, True, 2)]


def test_windows_outlast_the_controller(net):
    net.start(COUNT)
    with net.without_controller():
        net.send(1, "1,a")
        net.advance(10)
        net.advance(30)
        assert net.take(1, "n", "partial", "missing") == [(1, True, None)]
        net.send(1, "1,a")
        net.send(3, "1,b", "1,c")
        net.advance(10)
    net.advance(1)
    assert net.take(1, "n", "partial") == [(3, False)]


@pytest.mark.parametrize("garbage", ["00", "0001", "00ffffffffffffffffffffff", "0000ff7f", "zz"])
def test_a_malformed_part_makes_a_result_partial(net, garbage):
    net.start(COUNT.replace("count(*)", "top_k(sensor, 1)"))
    sites, program = net.sites[1], {"kind": "program", "name": "queries"}
    name = sites.control({1: {"command": "object/show", **program}})[1]["statements"][0]["name"]

    def ask(text):
        request = {"command": "object/ask", "question": f"statement {name} {text}", **program}
        return sites.control({1: request})[1]

    with net.disconnected(1):
        net.send(1, "1,a")
        net.advance(10)
        end = nanoseconds(net.now) // 10**6
        data = ask(f"part {end}")["data"]
        for text in (f"release {end}", "begin", f"add {data}", "merge", f"add {garbage}", "merge"):
            ask(text)
        ask(f"send {end} 0 0")
        assert net.take(1, "n", "partial") == [("a", True)]


def test_monitor_follows_sites_that_join_and_die(net):
    net.start(MEAN)
    net.send(1, "20,a", "22,b")
    net.send(2, "24,c")
    net.wait_for_sites(3)
    before = net.status()["statements"][0]["messages"]
    net.send(1, *(f"{20 + i % 10 / 10},a" for i in range(500)), "20,a", "x,a", "1e200,a")
    assert net.status()["statements"][0]["messages"] < before + 25  # A poll may be ending.

    net.send(3, "70,d")
    assert net.take(1, "value", "above", "sites", "partial") == [(34, True, 4, False)]
    with net.disconnected(3):
        assert net.take(1, "value", "above", "sites", "partial") == [(22, False, 3, True)]
        net.wait_for_missing([3])
    assert net.take(1, "value", "above", "partial") == [(34, True, False)]

    net.advance(200)
    net.send(1, "20,a", "22,b")
    net.send(2, "24,c")
    net.advance(101)
    assert net.take(1, "value", "above", "sites", "partial") == [(22, False, 3, False)]


def test_monitor_survives_restarts(net):
    net.start(MEAN)
    for dpid in net.sites:
        net.send(dpid, f"40,s{dpid}")
    assert net.take(1, "above") == [(True,)]
    process.wait_for(lambda: net.status()["statements"][0]["above"], "the side to be stored")
    with net.without_controller():
        pass
    net.wait_for_sites(3)
    with net.without_controller():
        net.send(2, "7,s2")
    assert net.take(1, "value", "above") == [(29, False)]


def test_a_lost_note_is_repeated(net):
    net.start(MEAN)
    net.send(1, "20,a")
    net.wait_for_sites(1)
    switch = net.sites[1].switch
    (flow,) = [f for f in switch.ofctl("--no-stats", "dump-flows", "s1").split("\n") if "88b6" in f]
    switch.ofctl("add-flow", "s1", flow.partition("actions")[0] + "actions=drop")
    switch.appctl("evs/sync", "s1")
    net.send(1, "40,a")
    switch.ofctl("add-flow", "s1", flow)
    switch.appctl("evs/sync", "s1")
    net.take(0)
    net.advance(1)
    assert net.take(1, "value") == [(40,)]


def test_groups(net):
    with pytest.raises(Rejected, match="no group named east"):
        net.put(COUNT, group="east")
    with net.disconnected(2):
        net.evs("network", "group", "east", "1", "0x2", "99")
        assert "when it connects" in net.put(COUNT, group="east")[0]
        assert net.states() == {1: "installed", 2: "disconnected"}
    assert net.states() == {1: "installed", 2: "installed"}
    assert "query:" not in net.sites[3].switch.ofctl("dump-flows", "s3")

    net.api.call("PUT", "/network/groups/east", json={"dpids": [2, 3]})
    assert net.states() == {2: "installed", 3: "installed"}
    assert "query:" not in net.sites[1].switch.ofctl("dump-flows", "s1")
    assert "east" in net.evs("network", "show")
    with pytest.raises(Rejected, match="applies to this group"):
        net.api.delete("/network/groups/east")
    net.api.delete("/queries/q")
    net.api.delete("/network/groups/east")
    assert net.api.get("/network")["groups"] == {}


def test_a_frozen_switch_holds_up_no_other(net):
    with net.frozen(2):
        assert net.put(COUNT) == ["switch 2 is slow; it gets the change when it answers"]
        assert "query:" in net.sites[3].switch.ofctl("dump-flows", "s3")
    process.wait_for(lambda: set(net.states().values()) == {"installed"}, "it to catch up")


def test_a_key_at_two_switches_is_reported(net):
    net.start("DROP FROM TEMP QUALIFY NOT changed(celsius) OVER (PARTITION BY sensor)")
    net.send(1, *(f"1,s{i}" for i in range(1500)), "1,roamer")
    net.send(2, "1,other")
    assert net.status()["warnings"] == []
    net.send(3, "1,roamer")
    (found,) = net.status()["split_keys"]
    assert found["examples"] == [{"key": ["roamer"], "switches": [1, 3]}]
    assert '["roamer"] has entered at switches 1, 3' in net.status()["warnings"][0]


def test_the_edge_follows_placement_and_declarations(patched_build):
    """Switches 1, 2 and 3 are in a line, and the events flood along it."""
    text = HEAD.replace(" VIRTUAL", "") + "DROP FROM TEMP WHERE celsius < 0"
    with Sites(patched_build, [1, 2, 3], fanout=1) as sites, Controller() as controller:
        api = controller.api

        def settles_at(n_evaluations):
            def is_right():
                before = api.get("/queries/q")["sources"][0].get("events", 0)
                sites.receive(3, frame("TEMP,1,a"))
                return api.get("/queries/q")["sources"][0]["events"] - before == n_evaluations

            process.wait_for(is_right, f"{n_evaluations} evaluations of an event")

        api.call("PUT", "/queries/q", content=text)
        for dpid in (1, 3, 2):
            sites.connect(controller, [dpid])
        settles_at(1)
        api.call("PUT", "/network/ports/1", json={"edge": [UPLINK + 1]})
        settles_at(2)
        api.call("PUT", "/network/ports/3", json={"links": [1]})
        settles_at(1)
        for dpid in (1, 3):
            api.call("PUT", f"/network/ports/{dpid}", json={})
        api.call("PUT", "/queries/q", content=text, params={"dpid": 1})
        settles_at(1)
        api.call("PUT", "/network/groups/ends", json={"dpids": [1, 3]})
        api.call("PUT", "/queries/q", content=text, params={"group": "ends"})
        settles_at(1)

        links = [each["link_ports"] for each in api.get("/network")["switches"]]
        assert links == [[UPLINK + 1], [UPLINK, UPLINK + 1], [UPLINK]]
        sites.switch.stop()
        controller.stop(kill=True)
        controller.start()
        assert [each["link_ports"] for each in api.get("/network")["switches"]] == links
        with pytest.raises(Rejected, match="both"):
            api.call("PUT", "/network/ports/1", json={"edge": [1], "links": [1]})
