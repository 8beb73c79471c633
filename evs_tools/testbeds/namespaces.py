"""Hosts in network namespaces, joined by veth pairs to a switch in a fourth."""

from abc import abstractmethod
from contextlib import ExitStack

from evs_tools import process
from evs_tools.build import Build
from evs_tools.netns import Namespace
from evs_tools.switch import Switch
from evs_tools.testbeds.base import (
    BRIDGE,
    BRIDGE_SETTINGS,
    Testbed,
    off_polling_core,
    polling_config,
)
from evs_tools.testbeds.hosts import ROLES, LocalHost, Role

_PORTS = {
    "afxdp": ("AF_XDP", ["type=afxdp", "options:xdp-mode=generic"]),
    "afpacket": ("AF_PACKET", []),
}

# A command that keeps a namespace's new interfaces from sending IPv6 solicitations, which would
# blur the counters.
QUIET_IPV6 = (
    *("sh", "-c", 'test ! -e "$0" || echo 1 > "$0"'),
    "/proc/sys/net/ipv6/conf/default/addr_gen_mode",
)


class _Wiring(Testbed):
    """The namespaces. The switch's end of each veth pair is named after the host's role."""

    namespaces: dict[Role, Namespace]

    @abstractmethod
    def _connect(self, stack: ExitStack) -> None:
        """Joins the veth pairs' ends in `netns`."""

    def _start(self, stack: ExitStack) -> None:
        self.netns = quiet_namespace(stack)
        self.namespaces = {role: quiet_namespace(stack) for role in ROLES}
        self.hosts = {role: LocalHost(role, self.namespaces[role].prefix) for role in ROLES}
        for role, host in self.namespaces.items():
            peer = f"peer name eth0 address {role.mac} netns {host.pid}"
            _ip(self.netns, f"link add {role.name} up type veth {peer}")
            _ip(host, f"address add {role.ip}/24 dev eth0", "link set eth0 up")
        self._connect(stack)


class NamespaceTestbed(_Wiring):
    """Open vSwitch's userspace datapath, on `ports` of the kind "afxdp" or "afpacket".

    With `idle_sleep`, the thread that polls AF_XDP ports sleeps while there is no traffic."""

    def __init__(self, build: Build, ports: str = "afxdp", idle_sleep: bool = False) -> None:
        self._build = build
        self._idle_sleep = idle_sleep
        self._polled = ports == "afxdp"
        self.label, self._port_settings = _PORTS[ports]

    def _connect(self, stack: ExitStack) -> None:
        ethtool = process.require("ethtool", "ethtool")
        config = polling_config(self._idle_sleep)
        self.switch = stack.enter_context(
            Switch(self._build, netns=self.netns, other_config=config)
        )
        self.switch.add_bridge(BRIDGE, *BRIDGE_SETTINGS)
        for role, host in self.namespaces.items():
            # The userspace datapath does not fill in checksums that a host leaves to its NIC.
            host.run(ethtool, "--offload", "eth0", "tx", "off")
            self.switch.add_port(BRIDGE, role.name, role.number, *self._port_settings)
            if self._polled:
                self.hosts[role] = LocalHost(role, [*host.prefix, *off_polling_core()])


class LinuxBridgeTestbed(_Wiring):
    """The kernel's bridge, as a baseline. It has no `switch`."""

    label = "Linux bridge"

    def _connect(self, stack: ExitStack) -> None:
        enslave = [f"link set {role.name} master {BRIDGE}" for role in ROLES]
        _ip(self.netns, f"link add {BRIDGE} up type bridge mcast_snooping 0", *enslave)
        process.wait_for(
            lambda: self.netns.run("bridge", "link").count("state forwarding") == len(ROLES),
            "the bridge to forward",
        )


def quiet_namespace(stack: ExitStack) -> Namespace:
    """Makes a namespace under QUIET_IPV6."""
    namespace = stack.enter_context(Namespace())
    namespace.run(*QUIET_IPV6)
    return namespace


def _ip(namespace: Namespace, *commands: str) -> None:
    namespace.run("ip", "-batch", "-", input="\n".join(commands))
