"""A Mininet network that leaves the machine as it was."""

import resource
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

from mininet.log import output
from mininet.net import Mininet
from mininet.node import Node
from mininet.topo import Topo

from evs_tools import process
from evs_tools.build import Build
from evs_tools.client import Client
from evs_tools.errors import EvsError
from evs_tools.testbeds.mininet.fabric import Fabric
from evs_tools.testbeds.mininet.nodes import EVSController, EVSSwitch, inside


class EVSNet(Mininet):  # type: ignore[misc]
    """Mininet with EVSSwitch and EVSController as its defaults, and a `fabric` of its own that
    runs the build `ovs`. It runs for the length of a `with` block.

    Unlike Mininet, it changes none of the machine's kernel settings."""

    def __init__(self, topo: Topo | None = None, ovs: Build | None = None, **params: Any) -> None:
        process.require("mnexec", "mininet")
        Mininet.inited = True
        _, files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))

        self._held = ExitStack()
        self.fabric = self._held.enter_context(Fabric(ovs))
        defaults = {"switch": EVSSwitch, "controller": EVSController}
        super().__init__(topo, **defaults | params | {"build": False})
        if topo and params.get("build", True):
            with ExitStack() as on_failure:
                on_failure.callback(self.stop)
                self.build()
                on_failure.pop_all()

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.callback(self.stop)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def api(self) -> Client:
        """A client of the first controller's REST API."""
        api: Client = self.controllers[0].api
        return api

    def addSwitch(self, name: str, cls: Any = None, **params: Any) -> Any:
        return super().addSwitch(name, cls, **{"fabric": self.fabric} | params)

    def addController(self, name: Any = "c0", controller: Any = None, **params: Any) -> Any:
        kind = controller or self.controller
        if isinstance(kind, type) and issubclass(kind, EVSController):
            params.setdefault("fabric", self.fabric)
        return super().addController(name, controller, **params)

    def start(self) -> None:
        """Starts the network. With an EVSController, returns once every switch takes rules."""
        super().start()
        if any(isinstance(each, EVSController) for each in self.controllers):
            for switch in self.switches:
                process.wait_for(switch.connected, f"{switch.name} to reach its controller")

    def iperf(
        self,
        hosts: Sequence[Node] | None = None,
        l4Type: str = "TCP",
        udpBw: str = "10M",
        fmt: str | None = None,
        seconds: float = 5,
        port: int = 5001,
    ) -> list[str]:
        """Replaces Mininet's, which kills every iperf on the machine, and then waits for ever
        for a report that iperf 2.1 does not print."""
        client, server = hosts or (self.hosts[0], self.hosts[-1])
        udp = {"TCP": False, "UDP": True}[l4Type]
        iperf = ["iperf", "-p", str(port), *(["-u"] if udp else []), *(["-f", fmt] if fmt else [])]
        output(f"*** Iperf: testing {l4Type} bandwidth between {client} and {server}\n")
        serve = (*inside(server), *iperf, "-s", "-P", "1")
        with process.running(*serve, stdout=subprocess.PIPE, text=True) as listener:
            sockets = (*inside(server), "ss", "-Hlnu" if udp else "-Hlnt", f"sport = {port}")
            process.wait_for(lambda: process.run(*sockets), "iperf to listen")
            send = (*iperf, "-t", str(seconds), "-c", server.IP(), *(["-b", udpBw] if udp else []))
            sent = process.run(*inside(client), *send, timeout=seconds + 30)
            if "/sec" not in sent:
                raise EvsError(f"{client} cannot reach {server}")
            received = listener.communicate(timeout=30)[0]
        result = [*([udpBw] if udp else []), self._parseIperf(received), self._parseIperf(sent)]
        output(f"*** Results: {result}\n")
        return result

    def stop(self) -> None:
        # Deleting links one by one is slow, and those in a namespace go with it.
        self.links: list[Any] = [link for link in self.links if not _is_confined(link)]
        with self._held:
            super().stop()


def _is_confined(link: Any) -> bool:
    nodes = [end.node for end in (link.intf1, link.intf2) if end]
    return all(node.inNamespace or isinstance(node, EVSSwitch) for node in nodes)
