"""The testbeds by name."""

from collections.abc import Callable
from functools import partial

from evs_tools.testbeds.base import Testbed
from evs_tools.testbeds.namespaces import NamespaceTestbed

# Each takes a Build and the keyword `idle_sleep`.
KINDS: dict[str, Callable[..., Testbed]] = {
    "afxdp": partial(NamespaceTestbed, ports="afxdp"),
    "afpacket": partial(NamespaceTestbed, ports="afpacket"),
}
