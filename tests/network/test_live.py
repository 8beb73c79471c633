"""Windows and placement, on several switches under the controller."""

import pytest

from evs_tools import process
from evs_tools.client import Rejected
from tests.network.rig import COUNT
from tests.network.test_summaries import skewed
from tests.queries.rig import frame, nanoseconds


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
        net.advance(10, [1])
        net.sites[1].switch.appctl("version")  # Switch 3's clock is a moment behind.
        net.advance(0, [3])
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


SILENT = """INSERT INTO out SELECT sensor, count(*) AS n FROM TEMP
    GROUP BY sensor, SILENCE(10 SECONDS) EXPECT ('a', 'b', 'c', 'd')"""


def test_an_expected_key_is_silent_only_if_no_switch_hears_it(net):
    assert net.put(SILENT) == []
    net.advance(5)
    net.send(1, "1,a")
    net.send(3, "1,b")
    net.advance(5)
    assert sorted(net.take(2, "sensor", "n", "partial")) == [("c", 0, False), ("d", 0, False)]
    net.send(1, "1,a")
    net.advance(5)
    assert net.take(1, "sensor", "n") == [("b", 1)]

    with net.disconnected(2):
        net.restart_switch(2)  # It expects them all anew.
    net.advance(4)
    net.send(1, "1,a")
    net.advance(6)
    net.advance(4)
    assert net.take(1, "sensor", "n") == [("a", 3)]


def test_a_roll_call_says_that_it_lacks_a_switch(net):
    keys = [f"k{number}" for number in range(5000)]
    assert net.put(SILENT.replace("'a', 'b', 'c', 'd'", str(keys)[1:-1])) == []
    net.advance(5)
    net.send(2, *(f"1,{key}" for key in keys[1:-1]))
    with net.disconnected(3):
        net.advance(5, [1, 2])
        assert sorted(net.take(2, "sensor", "partial")) == [("k0", True), ("k4999", True)]


def test_a_switch_that_is_alone_needs_no_roll_call(net):
    assert net.put(SILENT, dpid=2) == []
    with net.disconnected(2):
        net.advance(10)
        assert len(net.take(4)) == 4
