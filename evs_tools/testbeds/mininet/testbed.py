"""The three hosts and their switch, as a Mininet network."""

from contextlib import ExitStack

from evs_tools.build import Build
from evs_tools.testbeds.base import BRIDGE, DPID, Testbed
from evs_tools.testbeds.hosts import ROLES, LocalHost
from evs_tools.testbeds.mininet.net import EVSNet
from evs_tools.testbeds.mininet.nodes import inside
from evs_tools.testbeds.namespaces import QUIET_IPV6


class MininetTestbed(Testbed):
    """Mininet's hosts around an EVSSwitch. Nothing polls its ports, so `idle_sleep` is moot."""

    label = "Mininet"

    def __init__(self, build: Build, idle_sleep: bool = False) -> None:
        self._build = build

    def _start(self, stack: ExitStack) -> None:
        self.net = EVSNet(ovs=self._build, controller=None)
        stack.callback(self.net.stop)
        self.netns, self.switch = self.net.fabric.netns, self.net.fabric.switch
        bridge = self.net.addSwitch(BRIDGE, dpid=f"{DPID:x}")
        self.hosts = {}
        for role in ROLES:
            node = self.net.addHost(role.name, ip=f"{role.ip}/24", mac=role.mac)
            host = self.hosts[role] = LocalHost(role, inside(node))
            host.run(*QUIET_IPV6)
            names = {"intfName1": role.name, "intfName2": host.interface}
            self.net.addLink(bridge, node, port1=role.number, **names)
        self.net.start()
