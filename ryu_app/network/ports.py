"""Which ports have been up for long enough that a probe would have shown a link there."""

import struct
import threading
import time

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.openflow import wire
from ryu_app.openflow.connection import Connection

SETTLING = 2.0  # Seconds.

_PORT = struct.Struct("!I28xII24x")  # Its number, configuration and state.
_STATUS = struct.Struct("!8xB7x")  # The head of a port status, with its reason.


def _is_up(config: int, state: int) -> bool:
    return not (config & ofp.OFPPC_PORT_DOWN or state & (ofp.OFPPS_LINK_DOWN | ofp.OFPPS_BLOCKED))


class Ports:
    """Those of one connection. Any thread may call it."""

    def __init__(self) -> None:
        self.settled: frozenset[int] = frozenset()
        self._lock = threading.Lock()
        self._up_since: dict[int, float | None] = {}

    def fetch(self, connection: Connection) -> None:
        described = connection.multipart(ofp.OFPMP_PORT_DESC)
        with wire.reading():
            ports = _PORT.iter_unpack(described)
        with self._lock:
            up = {number: time.monotonic() for number, *flags in ports if _is_up(*flags)}
            self._up_since = up | self._up_since

    def hear(self, status: bytes) -> bool:
        """Takes a port status. Tells whether the port was settled."""
        number, *flags = _PORT.unpack_from(status, _STATUS.size)
        up = _STATUS.unpack_from(status)[0] != ofp.OFPPR_DELETE and _is_up(*flags)
        with self._lock:
            self._up_since[number] = time.monotonic() if up else None
            before, self.settled = self.settled, self.settled - {number}
        return number in before

    def settle(self) -> bool:
        """Brings `settled` up to date. Tells whether that changed it."""
        latest = time.monotonic() - SETTLING
        with self._lock:
            ports = (port for port, since in self._up_since.items() if since and since <= latest)
            before, self.settled = self.settled, frozenset(ports)
            return self.settled != before
