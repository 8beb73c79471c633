"""The worked example, on real hosts and links."""

import runpy
from pathlib import Path

import pytest

from evs_tools.testbeds.mininet import EVSNet, Fabric

# isort: split
from mininet.topo import Topo
from mininet.topolib import TreeTopo

PLANT = runpy.run_path(str(Path(__file__).parents[2] / "examples/network/plant.py"))


@pytest.fixture(scope="module")
def single(patched_build):
    with EVSNet(PLANT["OneSwitch"]()) as net:
        results, n_sent = PLANT["run"](net)
    assert (n_sent, results["events counted"], len(results["logs"])) == (960, 480, 48)
    assert (results["alerts"], len(results["batches"])) == ([(True, 12)], 24)
    return results


def test_a_tree_gives_the_results_of_one_switch(single):
    with EVSNet(TreeTopo(depth=3, fanout=4)) as net:
        results, n_at_root = PLANT["run"](net)
    assert results == single
    n_selected = sum(len(results[stream]) for stream in ("logs", "changes", "batches", "alerts"))
    assert n_selected < n_at_root < n_selected + 30  # The rest are the totals, one a second.


def test_through_an_unpatched_switch(single, stock_build):
    """Some senders are on it, between the two patched switches."""
    topo = Topo()
    topo.addSwitch("s1", fabric=Fabric(stock_build))
    for switch in ("s2", "s3"):
        topo.addLink("s1", topo.addSwitch(switch))
    senders = PLANT["SENDERS"]
    for switch, hosts in (("s1", senders[:4]), ("s2", senders[4:]), ("s3", ["h64"])):
        for name in hosts:
            topo.addLink(topo.addHost(name, ip=f"10.0.0.{name[1:]}/8"), switch)
    with EVSNet(topo) as net:
        assert PLANT["run"](net)[0] == single
