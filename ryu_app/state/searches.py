"""Lets the switches of one segment take turns at broadcasting for a host, and share what they find.

If each asked for itself, n switches would flood n others."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

_TURN = 0.9  # Seconds: a little less than between a switch's probes.
_NEWS = 1.5  # Seconds for which an answer, or a place in the queue, holds.
_KEPT = 60.0  # Seconds.


@dataclass
class _Search:
    asker: int | None = None  # Whose turn it is, until it has an answer.
    since: float = 0.0
    queue: dict[int, float] = field(default_factory=dict)  # With when each last wanted a turn.
    mac: bytes | None = None
    seen: float = 0.0


class Searches:
    """Any thread may call it. `segment_of` gives equal numbers to switches that share a segment."""

    def __init__(self, segment_of: Callable[[int], int] = lambda dpid: dpid) -> None:
        self._segment_of = segment_of
        self._changed = threading.Condition()
        self._searches: dict[tuple[int, str], _Search] = {}
        self._swept = time.monotonic()

    def _search(self, dpid: int, address: str) -> _Search:
        if (old := time.monotonic() - _KEPT) > self._swept:
            self._swept = time.monotonic()
            self._searches = {k: s for k, s in self._searches.items() if max(s.since, s.seen) > old}
        return self._searches.setdefault((self._segment_of(dpid), address), _Search())

    def take_turn(self, dpid: int, address: str) -> bool:
        """Tells whether a switch may broadcast. Each gets a turn, since filters may part them."""
        now = time.monotonic()
        with self._changed:
            search = self._search(dpid, address)
            if search.asker is not None and now - search.since < _TURN:
                if search.asker != dpid:
                    search.queue[dpid] = now
                return search.asker == dpid
            search.queue[dpid] = now
            first = next(each for each, when in search.queue.items() if now - when < _NEWS)
            if search.asker is not None and first != dpid:
                return False
            del search.queue[dpid]
            search.asker, search.since = dpid, now
            return True

    def found(self, dpid: int, address: str, mac: bytes) -> None:
        with self._changed:
            search = self._search(dpid, address)
            search.mac, search.seen = mac, time.monotonic()
            search.queue.pop(dpid, None)
            if search.asker == dpid:
                search.asker = None
                self._changed.notify_all()

    def hint(self, dpid: int, address: str, since: float) -> bytes | None:
        """Returns the MAC address from which a host has answered some switch, lately."""
        with self._changed:
            search = self._search(dpid, address)
            return search.mac if search.seen > max(since, time.monotonic() - _NEWS) else None

    def wait(self, dpid: int, addresses: Sequence[str], timeout: float) -> None:
        """Waits for the answers to other switches' broadcasts."""
        with self._changed:
            self._changed.wait_for(
                lambda: all(self._search(dpid, each).asker is None for each in addresses), timeout
            )
