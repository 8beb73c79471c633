import os
import socket
import sys

import pytest

from evs_tools import paths, process, traffic
from evs_tools.controller import Controller
from evs_tools.errors import EvsError
from evs_tools.netns import Namespace
from evs_tools.testbeds.hosts import SINK, SOURCE, LocalHost
from evs_tools.testbeds.mininet import EVSNet, Fabric
from evs_tools.testbeds.mininet.nodes import inside
from tests.tools.test_testbed import children

# isort: split
from mininet.link import OVSLink
from mininet.topo import LinearTopo, SingleSwitchTopo, Topo
from mininet.topolib import TreeTopo

EVS = (sys.executable, "-m", "evs_tools")


def has_tcp(net, *hosts):
    return all(float(speed.split()[0]) > 0 for speed in net.iperf(hosts, seconds=0.2))


def test_tree_of_21_switches(patched_build):
    interfaces, family = socket.if_nameindex(), children(os.getpid())
    with EVSNet(TreeTopo(depth=3, fanout=4)) as net:
        assert sorted(net.api.get("/stats/switches")) == list(range(1, 22))
        assert len(net.fabric.switch.vsctl("list-br").split()) == 21
        assert socket.if_nameindex() == interfaces
        first, last = net["h1"], net["h64"]
        assert has_tcp(net, first, last)

        match = {"eth_type": 0x800, "ip_proto": 17, "e_type": "TEMP"}
        rule = {"dpid": 1, "priority": 9, "match": match}
        net.api.post("/stats/flowentry/add", rule | {"actions": [{"type": "SET_MIN", "val": 5}]})
        assert "set_min:5" in net["s1"].dpctl("dump-flows")
        source, sink = LocalHost(SOURCE, inside(first)), LocalHost(SINK, inside(last))
        to = f"{last.IP()}:9877"
        with process.scratch_dir() as scratch:
            (scratch / "rows").write_text("".join(f"TEMP,{i},0\n" for i in range(10)))
            (scratch / "expect").write_text("0000011111")
            options = ("--listen", to, "--expect", scratch / "expect", "--linger", 20000)
            with traffic.listening(sink, "evntsink", *options) as listener:
                traffic.send(source, to, "--csv", scratch / "rows")
        assert (listener.report["received"], listener.report["missing"]) == (5, 0)
    assert children(os.getpid()) == family


@pytest.mark.parametrize("afxdp", [False, True])
def test_switches_learn_without_a_controller(patched_build, afxdp):
    with EVSNet(LinearTopo(2, sopts={"afxdp": afxdp}), controller=None) as net:
        assert ("afxdp" in net["s1"].cmd("ovs-vsctl show")) == afxdp
        assert has_tcp(net)
        assert net.iperf(l4Type="UDP", udpBw="1M", seconds=0.2)[1].endswith("bits/sec")


def test_a_host_joins_a_running_switch(patched_build):
    with EVSNet(SingleSwitchTopo(1), controller=None) as net:
        link = net.addLink(net.addHost("late"), net["s1"])
        net["s1"].attach(link.intf2)
        net["late"].configDefault()
        assert has_tcp(net, net["h1"], net["late"])
        net.delSwitch(net["s1"])
        assert net.fabric.switch.vsctl("list-br") == ""


def test_stock_switches_and_patch_ports_mix_in(patched_build, stock_build):
    topo = Topo()
    stock = Fabric(stock_build)
    topo.addLink(topo.addHost("h1"), topo.addSwitch("s1"))
    topo.addLink("s1", topo.addSwitch("s2"), cls=OVSLink)
    topo.addLink("s2", topo.addSwitch("s3", fabric=stock))
    topo.addLink("s3", topo.addHost("h2"))
    with EVSNet(topo) as net:
        assert stock.switch.vsctl("list-br") == "s3\n"
        assert sorted(net.api.get("/stats/switches")) == [1, 2, 3]
        assert has_tcp(net)


def test_a_failed_start_leaves_nothing(patched_build):
    family = children(os.getpid())
    with pytest.raises(Exception, match="Unable to derive default datapath ID"):
        topo = SingleSwitchTopo(2)
        topo.addSwitch("unnumbered")
        EVSNet(topo)
    net = EVSNet(SingleSwitchTopo(2), controller=None)
    net["s1"].cmd("ip link del s1-eth1")
    net["s1"].intf("s1-eth1").link = None
    with pytest.raises(EvsError, match="cannot add port s1-eth1"), net:
        pass
    assert children(os.getpid()) == family


PLAIN = """
import sys
from evs_tools.testbeds.mininet import EVSSwitch, ExternalController
from mininet.net import Mininet

Mininet.inited = True  # Or it would tune the machine's kernel.
net = Mininet(switch=EVSSwitch)
net.addController("c0", ExternalController, ip=sys.argv[1])
net.addSwitch("s7")
for name in "h1", "h2":
    net.addLink(net.addHost(name), "s7")
net.start()
print(net["h1"].cmd("ping -q -c 1 -w 30 10.0.0.2 && echo reached"), flush=True)
net.stop()
"""


def test_plain_mininet_reaches_a_controller_on_its_loopback(patched_build):
    with Namespace() as machine, Controller(netns=machine) as controller:
        address = controller.target.removeprefix("tcp:")
        assert "reached" in machine.run(sys.executable, "-c", PLAIN, address)


CUSTOM = """
from mininet.topo import Topo

class Pair(Topo):
    def build(self, bw):
        switch = self.addSwitch("s5")
        for name in "left", "right":
            self.addLink(self.addHost(name), switch, bw=bw)

topos = {"pair": Pair}
"""


def test_prompt_on_a_custom_topology(patched_build, tmp_path):
    (tmp_path / "pair.py").write_text(CUSTOM)
    script = "left ping -c 1 -w 30 right\nc0 evs health && echo healthy=$?\n"
    script += "sh ovs-vsctl list-ports s5\ns5 tc class show dev s5-eth1\n"
    argv = (*EVS, "mininet", "--custom", tmp_path / "pair.py", "--topo", "pair,10")
    environment = os.environ | {"HOME": str(tmp_path), "EVS_CACHE": str(paths.cache_dir())}
    shown = process.run("sh", "-c", '"$@" 2>&1', "sh", *argv, input=script, env=environment)
    assert "bytes from 10.0.0.2" in shown
    assert "healthy=0" in shown
    assert "rate 10Mbit" in shown
    assert "s5-eth1\ns5-eth2" in shown


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--topo=ring", "ring is not one of minimal"),
        ("--topo=tree,height=2", "unexpected keyword argument 'height'"),
        ("--controller=remote", "not evs, none or IP:PORT"),
    ],
)
def test_prompt_refuses_bad_options(option, message):
    with pytest.raises(process.CommandError, match=message):
        process.run(*EVS, "mininet", option)
