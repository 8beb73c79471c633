"""Which ports lead to other switches of ours, found by probes or declared.

A link is stored, and outlives a connection: a switch that has lost its controller still runs its
queries, so what comes from it must not meet them again."""

import hmac
import os
import struct
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from ryu_app.network import signals
from ryu_app.openflow import probes
from ryu_app.state.store import Store, sql_dpid

LIFETIME = 30.0  # Seconds without a probe, while both ends are connected.
QUIET = 12.0  # Seconds without one, after which the switch behind a link is not relied on.

_PROBE = struct.Struct("!Q?")  # The sender, and whether it wants an answer.
_SEAL_LEN = 16

Link = tuple[int, int, int]  # A switch, its port, and the switch behind that.
Graph = Mapping[int, Mapping[int, Collection[int]]]  # A switch's ports to each of its peers.
Wanted = Callable[[int], bool]


def _graph(links: Iterable[Link]) -> Graph:
    graph: dict[int, dict[int, set[int]]] = {}
    for dpid, port, peer in links:
        graph.setdefault(dpid, {}).setdefault(peer, set()).add(port)
    return graph


def _is_beyond(graph: Graph, dpid: int, via: int, other: int) -> bool:
    """Tells whether `via` lies between the two. If not, they may all share a segment."""
    peers = graph.get(via, {})
    return other in peers and set(peers[other]).isdisjoint(peers.get(dpid, ()))


def _nearest(graph: Graph, dpid: int, peer: int, wanted: Wanted) -> Iterator[int]:
    """Yields the first wanted switch on each way from `dpid` through `peer`."""
    seen, ahead = {dpid, peer}, [peer]
    while ahead:
        if wanted(at := ahead.pop()):
            yield at
        else:
            new = {other for other in graph.get(at, ()) if _is_beyond(graph, dpid, at, other)}
            ahead += new - seen
            seen |= new


def _segments(graph: Graph) -> dict[int, int]:
    """Returns, for each switch with links, the lowest datapath ID that it is joined to."""
    lowest: dict[int, int] = {}
    for first in sorted(graph):
        ahead = [first]
        while ahead:
            if (at := ahead.pop()) not in lowest:
                lowest[at] = first
                ahead += graph.get(at, ())
    return lowest


class _View:
    """The links at one time."""

    def __init__(self, links: Collection[Link], live: Collection[Link]) -> None:
        self.all, self.live = _graph(links), _graph(live)
        self.segments = _segments(self.live)


class Links:
    """Any thread may call it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._secret = os.urandom(32)
        self._lock = threading.Lock()
        self._declared: dict[int, Mapping[int, bool]] = {}  # Whether each is a link.
        with store.transaction() as db:
            rows = db.execute("SELECT * FROM links")
            links = [(dpid % 2**64, port, peer % 2**64) for dpid, port, peer in rows]
            for dpid, port, is_link in db.execute("SELECT * FROM declared_ports"):
                self._declared[dpid % 2**64] = {**self.declared(dpid % 2**64), port: bool(is_link)}
        self._kept = dict.fromkeys(links, time.monotonic())  # When heard, or an end was away.
        self._live = self._kept.copy()  # When heard.
        self._view: _View | None = None

    def _seal(self, claim: bytes) -> bytes:
        return claim + hmac.digest(self._secret, claim, "sha256")[:_SEAL_LEN]

    def probe(self, dpid: int, asks: bool) -> bytes:
        """Returns a frame that says it is from `dpid`, and that a host cannot make up."""
        body = self._seal(_PROBE.pack(dpid, asks))
        return signals.frame(probes.own_mac(dpid), body)

    def read_probe(self, frame: bytes) -> tuple[int, bool] | None:
        body = frame[signals.HEADER_LEN :][: _PROBE.size + _SEAL_LEN]
        genuine = hmac.compare_digest(body, self._seal(body[: _PROBE.size]))
        return _PROBE.unpack_from(body) if genuine else None

    def knows(self, link: Link) -> bool:
        return link in self._kept

    def heard(self, link: Link) -> bool:
        """Notes a probe. Tells whether the link is new, or had gone quiet."""
        with self._lock:
            if new := link not in self._live:
                self._view = None
            self._kept[link] = self._live[link] = time.monotonic()
        return new

    def expire(self, connected: Collection[int], known: Collection[int]) -> bool:
        """Finds the links that have gone quiet, and forgets the dead. Tells if there were any."""
        now = time.monotonic()
        with self._lock:
            before = len(self._kept), len(self._live)
            for link, kept in list(self._kept.items()):
                dpid, _, peer = link
                forgotten = dpid not in known or peer not in known
                if not forgotten and not (dpid in connected and peer in connected):
                    self._kept[link] = now
                elif forgotten or now - kept > LIFETIME:
                    del self._kept[link]
                if link not in self._kept or now - self._live.get(link, now) > QUIET:
                    self._live.pop(link, None)
            if changed := before != (len(self._kept), len(self._live)):
                self._view = None
            return changed

    def save(self) -> None:
        with self._lock:
            rows = [(sql_dpid(dpid), port, sql_dpid(peer)) for dpid, port, peer in self._kept]
        with self._store.transaction(durable=False) as db:
            db.execute("DELETE FROM links")
            db.executemany("INSERT INTO links VALUES (?, ?, ?)", rows)

    def _look(self) -> _View:
        with self._lock:
            self._view = self._view or _View(self._kept, self._live)
            return self._view

    def found(self, dpid: int) -> list[tuple[int, int]]:
        """Returns each port of `dpid` at which a probe has come, with the switch that sent it."""
        peers = self._look().all.get(dpid, {})
        return sorted((port, peer) for peer, ports in peers.items() for port in ports)

    def segment(self, dpid: int) -> int:
        """Returns a number that the switches which hear each other's broadcasts share."""
        return self._look().segments.get(dpid, dpid)

    def declared(self, dpid: int) -> Mapping[int, bool]:
        return self._declared.get(dpid, {})

    def declare(self, dpid: int, edge: Iterable[int], links: Iterable[int]) -> None:
        ports = dict.fromkeys(edge, False) | dict.fromkeys(links, True)
        with self._store.transaction() as db:
            db.execute("DELETE FROM declared_ports WHERE dpid = ?", [sql_dpid(dpid)])
            rows = [(sql_dpid(dpid), *each) for each in ports.items()]
            db.executemany("INSERT INTO declared_ports VALUES (?, ?, ?)", rows)
        self._declared[dpid] = ports

    def ports(self, dpid: int, wanted: Wanted = lambda _: True) -> set[int]:
        """Returns the ports of `dpid` that are declared as links, or lead to a `wanted` switch."""
        graph = self._look().all
        leading = {
            port: True
            for peer, ports in graph.get(dpid, {}).items()
            if next(_nearest(graph, dpid, peer, wanted), None) is not None
            for port in ports
        }
        return {port for port, is_link in {**leading, **self.declared(dpid)}.items() if is_link}

    def ceded(self, dpid: int, wanted: Wanted) -> set[int]:
        """Returns the ports whose broadcasts also reach a `wanted` switch with a lower ID first."""
        graph = self._look().live
        ceded: set[int] = set()
        peers = graph.get(dpid, {})
        for peer, ports in peers.items():
            # A probe can have passed through a switch before that connected.
            between = (via for via in peers if _is_beyond(graph, dpid, via, peer) and wanted(via))
            for port in set(ports) - ceded - self.declared(dpid).keys():
                if any(each < dpid for each in _nearest(graph, dpid, peer, wanted)):
                    ceded |= {port} - {each for via in between for each in peers[via]}
        return ceded
