"""Network-wide thresholds, on several switches under the controller."""

import pytest

from evs_tools import process
from tests.network.rig import MEAN


def test_monitor_follows_sites_that_join_and_die(net):
    net.start(MEAN)
    net.send(1, "20,a", "22,b")
    net.send(2, "24,c")
    net.wait_for_sites(3)
    before = net.status()["statements"][0]["messages"]
    net.send(1, *(f"{20 + i % 10 / 10},a" for i in range(500)), "20,a", "x,a", "1e200,a")
    assert net.status()["statements"][0]["messages"] < before + 100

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


def test_monitor_across_a_restart_of_a_switch(net):
    net.start(MEAN)
    net.send(1, "20,a")
    net.wait_for_sites(1)
    net.send(2, "50,b")
    assert net.take(1, "value", "above") == [(35, True)]
    with net.disconnected(2):
        assert net.take(1, "value", "above", "partial") == [(20, False, True)]
        net.restart_switch(2)
    net.wait_for_missing([])
    net.send(2, "42,b")
    assert net.take(1, "value", "above", "sites", "partial") == [(31, True, 2, False)]


@pytest.mark.parametrize(("function", "values"), [("avg", (40, 20)), ("var_pop", (400, 0))])
def test_an_excursion_that_is_over_before_the_controller_hears_of_it(net, function, values):
    net.start(MEAN.replace("avg", function))
    net.send(1, "20,a")
    net.send(2, "20,b")
    net.wait_for_sites(2)
    with net.frozen_controller():
        net.send(1, "60,a", "20,a")
    assert net.take(2, "value", "above") == list(zip(values, (True, False), strict=True))


def test_an_excursion_while_reports_are_held_back(net):
    """Each site that joins makes a report, and they use up the burst."""
    net.start(MEAN)
    net.wait_for_watch()
    net.send(1, *(f"20,s{number}" for number in range(100)), "2020,s0", "20,s0")
    net.advance(1)
    assert net.take(2, "value", "above") == [(40, True), (20, False)]
    assert net.status()["statements"][0]["messages"] < 100


def test_an_excursion_within_a_zone_that_has_to_shrink(net):
    """The zone moves with the first step, and the second may stay inside it."""
    net.start(MEAN)
    net.send(1, "20,a")
    net.send(2, "20,b")
    net.wait_for_sites(2)
    net.status()  # Its questions follow the zones.
    with net.frozen_controller():
        net.send(1, "39,a", "42,a", "39,a")
    assert net.take(2, "value", "above") == [(31, True), (29.5, False)]
