"""Probes for links, and keeps each switch's flows in line with them."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from weakref import WeakKeyDictionary

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import ControllerError
from ryu_app.network import signals
from ryu_app.network.links import Links
from ryu_app.network.ports import Ports
from ryu_app.openflow import probes
from ryu_app.openflow.connection import BARRIER, Connection
from ryu_app.state.switch import Switch

LOG = logging.getLogger(__name__)

# All in seconds.
PROBE_INTERVAL = 5.0
_CALM = 0.02  # For news of links to collect.
_PROBE_WAIT = 0.1  # For an answer to a new switch's probe, which has none if it has no link.
_FOLLOWING = 1.0  # For the other switches to follow a new one's links.

_COOKIE_AT = 16  # In a packet-in.
_UNNOTICED = (
    "switch %d: port %d now leads to switch %d, though no port changed; "
    "events from there may have been evaluated twice in the last %.0f seconds"
)


class Discovery:
    """Any thread may call it. `switches` returns those that can run queries, and `refresh` brings
    one's flows into line with the links."""

    def __init__(
        self,
        links: Links,
        switches: Callable[[], Mapping[int, Switch]],
        refresh: Callable[[Switch], None],
    ) -> None:
        self._links, self._switches, self._refresh = links, switches, refresh
        self._known = set(switches())
        self._ports: WeakKeyDictionary[Switch, Ports] = WeakKeyDictionary()
        self._changed = threading.Condition()
        self._stale = False  # Every switch is to be refreshed.
        self._refreshing: dict[Switch, bool] = {}  # Whether it has to be done once more.
        threading.Thread(target=self._run, name="links", daemon=True).start()

    @property
    def is_plural(self) -> bool:
        """A lone switch gets no probes."""
        return len(self._known) > 1

    def settled(self, switch: Switch) -> frozenset[int]:
        return self._ports[switch].settled if switch in self._ports else frozenset()

    def welcome(self, switch: Switch, connection: Connection) -> None:
        self._ports[switch] = ports = Ports()
        ports.fetch(connection)
        if switch.dpid not in self._known:
            self._known.add(switch.dpid)
            self._outdate()

    def probe(self, dpid: int, connection: Connection, asks: bool = True) -> None:
        """Sends a probe out of every port. With `asks`, a switch that gets it sends one back."""
        connection.send(probes.packet_out(self._links.probe(dpid, asks), ofp.OFPP_ALL))

    def introduce(self, switch: Switch, connection: Connection) -> None:
        """Waits until the neighbours of a new switch know that events from it have met queries."""

        def all_follow() -> bool:
            return not self._stale and not any(each.ready for each in self._refreshing)

        with self._changed:
            self._changed.wait_for(all_follow, _FOLLOWING)
        self.probe(switch.dpid, connection)
        connection.request(BARRIER)
        with self._changed:
            self._changed.wait_for(lambda: self._links.found(switch.dpid), _PROBE_WAIT)
            self._changed.wait_for(all_follow, _FOLLOWING)

    def hear(self, switch: Switch, connection: Connection, whole: bytes) -> bool:
        """Runs on the event loop. Tells whether the message was for us alone."""
        if whole[1] == ofp.OFPT_PORT_STATUS:
            was_settled = switch in self._ports and self._ports[switch].hear(whole)
            if self.is_plural:
                self.probe(switch.dpid, connection)
                if was_settled:
                    self.refresh_soon(switch)
        cookie = int.from_bytes(whole[_COOKIE_AT : _COOKIE_AT + 8])
        if whole[1] != ofp.OFPT_PACKET_IN or cookie != signals.PROBE_COOKIE:
            return False
        port, frame = probes.unpack_packet_in(whole)
        peer, asks = self._links.read_probe(frame) or (switch.dpid, False)
        if peer == switch.dpid:
            return True
        if not self._links.knows(link := (switch.dpid, port, peer)):
            LOG.info("switch %d: port %d leads to switch %d", *link)
            # Nothing at either end gave notice of a link that only a routine probe finds.
            if not asks and port in self.settled(switch):
                LOG.warning(_UNNOTICED, *link, PROBE_INTERVAL)
        if self._links.heard(link):
            self._outdate()
        if asks:
            connection.send(probes.packet_out(self._links.probe(switch.dpid, False), port))
        return True

    def _outdate(self) -> None:
        with self._changed:
            self._stale = True
            self._changed.notify_all()

    def _run(self) -> None:
        due = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stale, max(due - time.monotonic(), 0))
            time.sleep(_CALM)
            if time.monotonic() >= due:
                due = time.monotonic() + PROBE_INTERVAL
                self._make_round()
            with self._changed:
                stale, self._stale = self._stale, False
                for switch in self._switches().values() if stale else ():
                    self.refresh_soon(switch)
                self._changed.notify_all()
            if stale:
                try:
                    self._links.save()
                except ControllerError as error:
                    LOG.error("cannot store the links: %s", error)

    def _make_round(self) -> None:
        known = self._switches()
        sessions = {dpid: session for dpid, s in known.items() if (session := s.session)}
        forgotten = self._known - known.keys()
        self._known -= {dpid for dpid in forgotten if dpid not in self._switches()}
        if self._links.expire(sessions.keys(), known.keys()) or forgotten:
            self._outdate()
        for dpid, session in sessions.items():
            if self.is_plural:
                self.probe(dpid, session.connection, asks=False)
            if (ports := self._ports.get(known[dpid])) and ports.settle():
                self.refresh_soon(known[dpid])

    def refresh_soon(self, switch: Switch) -> None:
        """Refreshes `switch` in a thread, which is its only one however long it takes."""
        if not switch.session:
            return
        with self._changed:
            running, self._refreshing[switch] = switch in self._refreshing, True
        if not running:
            threading.Thread(target=self._keep_fresh, args=[switch], daemon=True).start()

    def _keep_fresh(self, switch: Switch) -> None:
        while True:
            with self._changed:
                if not self._refreshing[switch]:
                    del self._refreshing[switch]
                    self._changed.notify_all()
                    return
                self._refreshing[switch] = False
            try:
                self._refresh(switch)
            except ControllerError as error:
                LOG.warning("switch %d: cannot follow its links: %s", switch.dpid, error)
