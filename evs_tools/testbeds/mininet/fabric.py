"""The namespace and the ovs-vswitchd that the switches of a Mininet network share."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from evs_tools import process
from evs_tools.build import Build, build
from evs_tools.switch import Switch
from evs_tools.testbeds.namespaces import quiet_namespace


class Fabric:
    """A private `switch` in a private `netns`, which run while any `with` block holds them.

    Each EVSSwitch is one of its bridges. `ovs` is by default the patched build."""

    def __init__(self, ovs: Build | None = None) -> None:
        self._build = ovs
        self._holders = 0

    def __enter__(self) -> Self:
        if not self._holders:
            with ExitStack() as stack:
                self.netns = quiet_namespace(stack)
                self.switch = stack.enter_context(Switch(self._build or build(), netns=self.netns))
                self._relays: dict[str, Path] = {}
                self._stack = stack.pop_all()
        self._holders += 1
        return self

    def __exit__(self, *exception: object) -> None:
        self._holders -= 1
        if not self._holders:
            self._stack.close()

    def environ(self) -> dict[str, str]:
        """Returns an environment in which `evs` is found, and Open vSwitch's tools find us."""
        path = os.pathsep.join([self.switch.env["PATH"], str(Path(sys.executable).parent)])
        return self.switch.env | {"PATH": path}

    def relay(self, pid: int, ip: str, port: int) -> Path:
        """Returns a path such that the Unix socket `path`:`port` leads to `ip`:`port` as process
        `pid` sees it. This is the only way out of `netns`."""
        key = f"{pid} {ip} {port}"
        if key not in self._relays:
            path = self.switch.rundir / f"relay{len(self._relays)}"
            socat = [process.require("socat", "socat"), rf"UNIX-LISTEN:{path}\:{port},fork"]
            socat[-1] += ",backlog=1024"
            socat.append(f"TCP:{ip}:{port},nodelay")
            # Each refused connection would print a line. The switch logs them, and tries again.
            self._stack.enter_context(
                process.running(
                    "nsenter", f"--target={pid}", "--net", *socat, stderr=subprocess.DEVNULL
                )
            )
            process.wait_for(Path(f"{path}:{port}").exists, "the relay to the controller")
            self._relays[key] = path
        return self._relays[key]
