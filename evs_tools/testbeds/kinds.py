"""The testbeds by name."""

from collections.abc import Callable
from functools import partial

from evs_tools.build import Build
from evs_tools.testbeds.base import Testbed
from evs_tools.testbeds.guests.testbed import GuestTestbed
from evs_tools.testbeds.namespaces import NamespaceTestbed


def _mininet(build: Build, idle_sleep: bool = False) -> Testbed:
    from evs_tools.testbeds.mininet.testbed import MininetTestbed  # Fails without Mininet.

    return MininetTestbed(build, idle_sleep)


# Each takes a Build and the keyword `idle_sleep`.
KINDS: dict[str, Callable[..., Testbed]] = {
    "afxdp": partial(NamespaceTestbed, ports="afxdp"),
    "afpacket": partial(NamespaceTestbed, ports="afpacket"),
    "mininet": _mininet,
    "guests": GuestTestbed,
}
