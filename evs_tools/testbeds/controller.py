"""Puts a testbed's switch under `evs controller`."""

from collections.abc import Iterator
from contextlib import contextmanager

from evs_tools.client import Client
from evs_tools.controller import Controller
from evs_tools.testbeds.base import BRIDGE, Testbed


@contextmanager
def controller(testbed: Testbed) -> Iterator[Client]:
    """Yields a client of the REST API, once the switch takes rules."""
    with Controller(netns=testbed.netns) as running:
        running.attach(testbed.switch, BRIDGE)
        yield running.api
