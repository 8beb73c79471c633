"""Which ports lead to other switches of ours, found by probes or declared.

A link is stored, and outlives a connection: a switch that has lost its controller still runs its
queries, so what comes from it must not meet them again."""

import hmac
import os
import struct
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping

from ryu_app.network import signals
from ryu_app.openflow import probes
from ryu_app.state.store import Store, sql_dpid

LIFETIME = 30.0  # Seconds without a probe, while both ends are connected.

_PROBE = struct.Struct("!Q?")  # The sender, and whether it wants an answer.
_SEAL_LEN = 16

Link = tuple[int, int]  # A port, and the datapath ID behind it.


class Links:
    """Any thread may call it. The dictionaries' values are replaced, never changed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._secret = os.urandom(32)
        self._lock = threading.Lock()
        self._found: dict[int, frozenset[Link]] = {}
        self._heard: dict[tuple[int, Link], float] = {}
        self._declared: dict[int, Mapping[int, bool]] = {}  # Whether each is a link.
        with store.transaction() as db:
            for dpid, port, peer in db.execute("SELECT * FROM links"):
                self._add(dpid % 2**64, (port, peer % 2**64))
            for dpid, port, is_link in db.execute("SELECT * FROM declared_ports"):
                self._declared[dpid % 2**64] = {**self.declared(dpid % 2**64), port: bool(is_link)}

    def _seal(self, claim: bytes) -> bytes:
        return claim + hmac.digest(self._secret, claim, "sha256")[:_SEAL_LEN]

    def probe(self, dpid: int, asks: bool) -> bytes:
        """Returns a frame that says it is from `dpid`, and that a host cannot make up."""
        head = signals.ADDRESS + probes.own_mac(dpid) + signals.Signal.PROBE.to_bytes(2)
        return (head + self._seal(_PROBE.pack(dpid, asks))).ljust(60, b"\0")

    def read_probe(self, frame: bytes) -> tuple[int, bool] | None:
        body = frame[signals.HEADER_LEN :][: _PROBE.size + _SEAL_LEN]
        genuine = hmac.compare_digest(body, self._seal(body[: _PROBE.size]))
        return _PROBE.unpack_from(body) if genuine else None

    def _add(self, dpid: int, link: Link) -> bool:
        with self._lock:
            self._heard[dpid, link] = time.monotonic()
            new = link not in self.found(dpid)
            self._found[dpid] = self.found(dpid) | {link}
        return new

    def heard(self, dpid: int, port: int, peer: int) -> bool:
        """Notes a probe. Tells whether the link is new."""
        return peer != dpid and self._add(dpid, (port, peer))

    def expire(self, connected: Collection[int], known: Collection[int]) -> bool:
        """Forgets the links that have gone quiet. Tells whether there were any."""
        now = time.monotonic()
        with self._lock:
            before = len(self._heard)
            for (dpid, link), heard in list(self._heard.items()):
                forgotten = dpid not in known or link[1] not in known
                if not forgotten and not (dpid in connected and link[1] in connected):
                    self._heard[dpid, link] = now
                elif forgotten or now - heard > LIFETIME:
                    del self._heard[dpid, link]
                    self._found[dpid] -= {link}
            return len(self._heard) < before

    def save(self) -> None:
        with self._lock:
            rows = [(sql_dpid(dpid), port, sql_dpid(peer)) for dpid, (port, peer) in self._heard]
        with self._store.transaction(durable=False) as db:
            db.execute("DELETE FROM links")
            db.executemany("INSERT INTO links VALUES (?, ?, ?)", rows)

    def found(self, dpid: int) -> frozenset[Link]:
        return self._found.get(dpid, frozenset())

    def declared(self, dpid: int) -> Mapping[int, bool]:
        return self._declared.get(dpid, {})

    def declare(self, dpid: int, edge: Iterable[int], links: Iterable[int]) -> None:
        ports = dict.fromkeys(edge, False) | dict.fromkeys(links, True)
        with self._store.transaction() as db:
            db.execute("DELETE FROM declared_ports WHERE dpid = ?", [sql_dpid(dpid)])
            rows = [(sql_dpid(dpid), *each) for each in ports.items()]
            db.executemany("INSERT INTO declared_ports VALUES (?, ?, ?)", rows)
        self._declared[dpid] = ports

    def _leads_to(self, dpid: int, peer: int, wanted: Callable[[int], bool]) -> bool:
        seen, ahead = {dpid, peer}, [peer]
        while ahead:
            if wanted(at := ahead.pop()):
                return True
            # A port that also leads back to `dpid` is on a segment that they share.
            back = {port for port, other in self.found(at) if other == dpid}
            new = {other for port, other in self.found(at) if port not in back} - seen
            seen |= new
            ahead += new
        return False

    def toward(self, root: int) -> dict[int, int]:
        """Returns each switch's port that leads to `root`, or nothing if there is a loop."""
        ports: dict[int, int] = {}
        ahead = [root]
        while ahead:
            at = ahead.pop()
            for child in (peer for port, peer in self.found(at) if port != ports.get(at)):
                back = [port for port, peer in self.found(child) if peer == at]
                if child == root or child in ports or len(back) != 1:
                    return {}
                ports[child] = back[0]
                ahead.append(child)
        return ports

    def ports(self, dpid: int, wanted: Callable[[int], bool] = lambda _: True) -> list[int]:
        """Returns the ports of `dpid` that are declared as links, or lead to a `wanted` switch."""
        ports = {p: True for p, peer in self.found(dpid) if self._leads_to(dpid, peer, wanted)}
        return sorted(port for port, is_link in {**ports, **self.declared(dpid)}.items() if is_link)
