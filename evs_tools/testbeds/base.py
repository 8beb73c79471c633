"""What every testbed offers."""

import os
from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import Self

from evs_tools.netns import Namespace
from evs_tools.switch import Switch
from evs_tools.testbeds.hosts import BROKER, SINK, SOURCE, Host, Role

BRIDGE = "br0"
DPID = 178974088016461  # The thesis's, so that its rules apply as they are.
EVENT_PORT = 9877

# Settings of every testbed's bridge, for Switch.add_bridge().
BRIDGE_SETTINGS = (f"other_config:datapath-id={DPID:016x}",)


def polling_config(idle_sleep: bool) -> dict[str, str]:
    """Returns other_config for a polling thread on the last core, which may sleep when idle."""
    core = {"pmd-cpu-mask": f"{1 << max(os.sched_getaffinity(0)):x}"}
    return core | ({"pmd-maxsleep": "50"} if idle_sleep else {})


def off_polling_core() -> list[str]:
    """Returns the words that keep the command after them off the polling thread's core."""
    cores = sorted(os.sched_getaffinity(0))
    return ["taskset", "--cpu-list", ",".join(map(str, cores[:-1] or cores))]


class Testbed(ABC):
    """Three hosts on one bridge that forwards with NORMAL, for the length of a `with` block.

    Nothing of it is left afterwards, even if this process is killed."""

    __test__ = False  # For pytest, which goes by the name.

    label: str  # Names the ports on every figure, and says so if the hosts are emulated.
    round_trip = False  # True if the hosts share no clock, so that latency needs an echo.
    rate = 2000  # Events a second that the hosts handle with ease.

    hosts: dict[Role, Host]
    netns: Namespace  # Holds the switch, and any controller.
    switch: Switch

    @abstractmethod
    def _start(self, stack: ExitStack) -> None:
        """Sets `hosts`, `netns` and `switch`, and leaves their clean-up on `stack`."""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def sink(self) -> Host:
        return self.hosts[SINK]

    @property
    def source(self) -> Host:
        return self.hosts[SOURCE]

    @property
    def broker(self) -> Host:
        return self.hosts[BROKER]
