"""A private `evs controller`, for tests and experiments."""

import json
import subprocess
import sys
from contextlib import ExitStack
from typing import Any, Self

from evs_tools import process
from evs_tools.client import Client
from evs_tools.errors import EvsError
from evs_tools.netns import Namespace
from evs_tools.process import Arg
from evs_tools.switch import Switch


def controller_settings(bridge: str, *targets: str) -> list[str]:
    """Returns ovs-vsctl commands that give a bridge controllers, and flows that outlast them."""
    command = ["set", "Bridge", bridge, "fail_mode=secure"]
    for index, target in enumerate(targets):
        settings = (f'target="{target}"', "connection_mode=out-of-band", "max_backoff=1000")
        command += ["--", f"--id=@c{index}", "create", "Controller", *settings]
    references = ",".join(f"@c{index}" for index in range(len(targets)))
    return [*command, "--", "set", "Bridge", bridge, f"controller=[{references}]"]


def point_at(switch: Switch, bridge: str, *targets: str) -> None:
    switch.vsctl(*controller_settings(bridge, *targets))


class Controller:
    """Runs a controller on free loopback ports, for the length of a `with` block.

    `args` are further options of `evs controller`. Its ports and its store survive restarts."""

    api: Client

    def __init__(self, *args: Arg, netns: Namespace | None = None, **client: Any) -> None:
        self._args = args
        self._netns = netns
        self._client = client
        self._child: subprocess.Popen[bytes] | None = None
        self.url, self.target = "http://127.0.0.1:0", "tcp:127.0.0.1:0"

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.state = stack.enter_context(process.scratch_dir())
            stack.callback(self.stop)
            self.start()
            self.api = stack.enter_context(Client(self.url, netns=self._netns, **self._client))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def start(self, *args: Arg) -> None:
        with (self.state / "log").open("a") as log:
            self._child = process.spawn(
                *(self._netns.prefix if self._netns else []),
                *(sys.executable, "-m", "evs_tools", "controller", "--json", "--state", self.state),
                *("--listen", self.url.partition("//")[2]),
                *("--openflow", self.target.partition(":")[2]),
                *self._args,
                *args,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        assert self._child.stdout
        if not (line := self._child.stdout.readline()):
            raise EvsError(f"the controller did not start:\n{self.log()}")
        addresses = json.loads(line)
        self.url, self.target = addresses["rest"], addresses["openflow"]

    def stop(self, kill: bool = False) -> None:
        child, self._child = self._child, None
        if child:
            with child:
                if kill:
                    child.kill()
                process.stop(child)

    @property
    def pid(self) -> int:
        assert self._child
        return self._child.pid

    def log(self) -> str:
        return (self.state / "log").read_text()

    def attach(self, switch: Switch, bridge: str = "br0") -> int:
        """Connects a bridge, and returns its datapath ID once it takes rules."""
        point_at(switch, bridge, self.target)
        dpid = int(switch.vsctl("get", "Bridge", bridge, "datapath_id").strip('"\n'), 16)
        self.wait_for_switch(dpid)
        return dpid

    def wait_for_switch(self, dpid: int) -> None:
        process.wait_for(lambda: dpid in self.api.get("/stats/switches"), "the switch to connect")
