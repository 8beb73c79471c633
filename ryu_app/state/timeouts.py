"""Tells which of one switch's stored flows have timed out."""

import time
from collections import deque

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.openflow import wire
from ryu_app.rules.compiler import Mod
from ryu_app.state import entries


class Timeouts:
    """`hear` runs on the event loop. The rest needs the switch's lock."""

    def __init__(self) -> None:
        self.deadlines: dict[bytes, float] = {}  # Of the flows with timeouts.
        self._idled: deque[tuple[bytes, float]] = deque()

    def track(self, key: bytes, mod: Mod | None) -> None:
        if mod and entries.is_timed(mod):
            self.deadlines[key] = entries.deadline(mod)
        else:
            self.deadlines.pop(key, None)

    def hear(self, flow_removed: bytes) -> bool:
        """Takes the news that a flow is gone. Tells whether that is because it was idle."""
        _, priority, reason, table = wire.FLOW_REMOVED.unpack_from(flow_removed, wire.HEADER.size)
        if reason != ofp.OFPRR_IDLE_TIMEOUT:
            return False
        oxms, _ = wire.unpack_match(flow_removed, wire.HEADER.size + wire.FLOW_REMOVED.size)
        key = wire.flow_key(table, priority, b"".join(sorted(wire.split_oxms(oxms))))
        self._idled.append((key, time.time()))
        return True

    def take_expired(self, stored: entries.Entries) -> list[bytes]:
        now = time.time()
        expired = [key for key, deadline in self.deadlines.items() if deadline <= now]
        while self._idled:
            key, when = self._idled.popleft()
            if mod := stored.get(key):
                # The news can arrive after the same rule was added again.
                idle = wire.unpack_flow_mod(mod.body)[0].idle_timeout
                if idle and when - mod.added >= idle / 2:
                    expired.append(key)
        return expired
