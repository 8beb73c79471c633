"""Runs `evs controller` for a testbed's switch."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from evs_tools import process
from evs_tools.errors import EvsError
from evs_tools.netns import Namespace
from evs_tools.testbeds.base import BRIDGE, DPID, Testbed

# On the loopback of the switch's namespace, where nothing else listens.
_REST = "127.0.0.1:8080"
_OPENFLOW = "127.0.0.1:6653"


class _Transport(httpx.HTTPTransport):
    def __init__(self, netns: Namespace) -> None:
        super().__init__()
        self._netns = netns

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        with self._netns.entered():
            return super().handle_request(request)


@contextmanager
def controller(testbed: Testbed) -> Iterator[httpx.Client]:
    """Yields a client of the REST API, once the controller has taken the switch in hand."""
    with (
        process.scratch_dir() as state,
        (state / "log").open("w") as log,
        process.running(
            *testbed.netns.prefix,
            *(sys.executable, "-m", "evs_tools", "controller"),
            *("--listen", _REST, "--openflow", _OPENFLOW, "--state", state / "state"),
            stdout=log,
            stderr=log,
        ) as child,
        httpx.Client(
            base_url=f"http://{_REST}", transport=_Transport(testbed.netns), timeout=60
        ) as client,
    ):

        def switches() -> list[int] | None:
            if child.poll() is not None:
                raise EvsError(f"the controller stopped:\n{(state / 'log').read_text()}")
            with suppress(httpx.ConnectError):
                return list(client.get("/stats/switches").json())
            return None

        # A switch that is turned away waits a second or more before it tries again.
        process.wait_for(lambda: switches() is not None, "the controller to listen")
        testbed.switch.vsctl(
            *("set-controller", BRIDGE, f"tcp:{_OPENFLOW}"),
            *("--", "set", "Controller", BRIDGE, "connection_mode=out-of-band"),
        )
        process.wait_for(lambda: DPID in (switches() or ()), "the switch to reach the controller")
        yield client
