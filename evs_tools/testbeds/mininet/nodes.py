"""Mininet's node classes for the switch and the controller."""

import json
import shlex
import socket
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

from mininet.link import Intf
from mininet.log import warn
from mininet.node import Controller, Node, OVSSwitch, RemoteController

from evs_tools import controller, process
from evs_tools.client import Client
from evs_tools.errors import EvsError
from evs_tools.testbeds.mininet.fabric import Fabric

_DEFAULT_FABRIC = Fabric()


def inside(node: Node) -> list[str]:
    """Returns the words that make the command after them run on `node`."""
    return ["mnexec", "-a", str(node.pid)]


class _FabricNode(Node):  # type: ignore[misc]
    """A node whose shell is in a fabric's namespace, where Mininet's would be in the machine's."""

    def __init__(self, name: str, fabric: Fabric | None = None, **params: Any) -> None:
        if params.get("inNamespace"):
            raise EvsError(f"{name} has a private namespace as it is: leave out inNamespace")
        self._held = ExitStack()
        self.fabric = self._held.enter_context(fabric or _DEFAULT_FABRIC)
        try:
            super().__init__(name, **params | {"inNamespace": False})
        except BaseException:
            self._held.close()
            raise

    def _popen(self, cmd: list[str], **params: Any) -> Any:
        params.setdefault("env", self.fabric.environ())
        return super()._popen([*self.fabric.netns.prefix, *cmd], **params)

    def terminate(self) -> None:
        with self._held:
            super().terminate()


class EVSController(_FabricNode, Controller):  # type: ignore[misc]
    """`evs controller`, on the loopback of the switches' namespace, with a fresh rule store.

    `args` are its further options. Once it has started, `api` is a client of its REST API and
    `daemon` can stop and start it."""

    api: Client

    def __init__(
        self, name: str, rest_port: int = 8080, args: Sequence[str] = (), **params: Any
    ) -> None:
        super().__init__(name, **params)
        self.daemon = controller.Controller(*args, netns=self.fabric.netns)
        self.daemon.url = f"http://{self.ip}:{rest_port}"
        self.daemon.target = f"tcp:{self.ip}:{self.port}"

    def checkListening(self) -> None:
        """Does nothing: the controller says so itself if its port is taken."""

    def start(self) -> None:
        self.api = self._held.enter_context(self.daemon).api

    def stop(self, *args: Any, **kwargs: Any) -> None:
        self.terminate()


class ExternalController(RemoteController):  # type: ignore[misc]
    """Mininet's RemoteController without its check by telnet, which hangs if the controller's
    greeting arrives in time to be printed."""

    def __init__(self, name: str, port: int = 6653, **params: Any) -> None:
        super().__init__(name, port=port, **params)

    def checkListening(self) -> None:
        try:
            socket.create_connection((self.ip, self.port), timeout=5).close()
        except OSError as error:
            warn(f"No controller at {self.ip}:{self.port} yet: {error}\n")


class EVSSwitch(_FabricNode, OVSSwitch):  # type: ignore[misc]
    """A bridge of a private ovs-vswitchd, on its userspace datapath.

    It takes the parameters of OVSSwitch. Unless `failMode` says otherwise, it is a learning switch
    if it has no controller. With `afxdp`, a thread polls its ports."""

    def __init__(
        self, name: str, failMode: str | None = None, afxdp: bool = False, **params: Any
    ) -> None:
        params["datapath"] = "user"
        super().__init__(name, **params)
        self._fail_mode = failMode
        self._afxdp = afxdp
        self._controllers: list[Controller] = []

    @classmethod
    def setup(cls) -> None:
        """Does nothing, where OVSSwitch looks for the machine's own Open vSwitch."""

    @classmethod
    def isOldOVS(cls) -> bool:
        return False

    def intfOpts(self, intf: Intf) -> str:
        options: str = super().intfOpts(intf)
        if self._afxdp and "type=" not in options:
            options += " type=afxdp options:xdp-mode=generic"
        return options

    def start(self, controllers: Sequence[Controller]) -> None:
        self._controllers = list(controllers)
        self._uuids: list[str] = []
        self.failMode = self._fail_mode or ("secure" if controllers else "standalone")
        later: bool = self.batch
        self.batch: bool = True  # Only collects the command, which may be too long for a terminal.
        super().start([self._route_to(each) for each in controllers])
        if not later:
            self.batchStartup([self])

    @classmethod
    def batchStartup(cls, switches: Sequence["EVSSwitch"]) -> Sequence["EVSSwitch"]:
        """Adds all the bridges of a fabric in one transaction."""
        commands: dict[Fabric, list[str]] = defaultdict(list)
        for switch in switches:
            for command in switch.commands:
                commands[switch.fabric] += ["--", *shlex.split(command)]
            switch.commands.clear()
            switch.batch = False
            for intf in switch.intfList():
                _fill_in_checksums(intf)
        for fabric, words in commands.items():
            _configure(fabric, words)
        for switch in switches:
            for intf in switch.intfList():
                switch.TCReapply(intf)
        return switches

    def attach(self, intf: Intf | str) -> None:
        """Connects a port to a switch that has started."""
        port = self.intf(intf)
        _fill_in_checksums(port)
        port.ifconfig("up")
        _configure(self.fabric, ["add-port", self.name, port.name, *self.intfOpts(port).split()])
        self.TCReapply(port)

    def connected(self) -> bool:
        """Returns whether the switch takes rules from an EVSController, if it has one."""
        ours = [each for each in self._controllers if isinstance(each, EVSController)]
        if not ours:
            return bool(super().connected())
        return any(int(self.dpid, 16) in each.api.get("/stats/switches") for each in ours)

    def stop(self, deleteIntfs: bool = True) -> None:
        self.fabric.switch.vsctl("--if-exists", "del-br", self.name)
        if deleteIntfs:
            self.deleteIntfs()

    @classmethod
    def batchShutdown(cls, switches: Sequence["EVSSwitch"]) -> Sequence["EVSSwitch"]:
        """Does nothing: the bridges go with their fabric, when its last node terminates."""
        return switches

    def _route_to(self, target: Controller) -> Any:
        """Returns `target`, or a stand-in with an address that this switch can reach."""
        if getattr(target, "fabric", None) is self.fabric:
            return target
        if target.protocol != "tcp":
            raise EvsError(f"{self.name} reaches {target.name} only by tcp, not {target.protocol}")
        path = self.fabric.relay(target.pid, target.IP(), target.port)
        return SimpleNamespace(name=target.name, protocol="unix", IP=lambda: path, port=target.port)


def _configure(fabric: Fabric, command: Sequence[str]) -> None:
    """Runs ovs-vsctl, and unlike it fails if the switch cannot open a port."""
    fabric.switch.vsctl(*command)
    query = ("--format=json", "--columns=name,error", "find", "Interface", "error!=[]")
    for name, error in json.loads(fabric.switch.vsctl(*query))["data"]:
        if name in command:
            raise EvsError(f"cannot add port {name}: {error}")


def _fill_in_checksums(port: Intf) -> None:
    """Makes the host across `port` compute its own checksums. The userspace datapath does not
    fill in those left to a NIC, so ping would work and TCP would hang."""
    for end in (port.link.intf1, port.link.intf2) if port.link else ():
        if end and not isinstance(end.node, EVSSwitch):
            ethtool = process.require("ethtool", "ethtool")
            process.run(*inside(end.node), ethtool, "--offload", end.name, "tx", "off")
