"""The switches as a whole: their groups and links, and the jobs that span them."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import ControllerError
from ryu_app.network import signals
from ryu_app.network.jobs import Job, Members, MergeJob, MonitorJob
from ryu_app.network.links import Links
from ryu_app.network.merging import Merge
from ryu_app.network.zones import Threshold
from ryu_app.openflow import probes
from ryu_app.openflow.connection import Connection
from ryu_app.openflow.session import Session
from ryu_app.state.controller import Controller
from ryu_app.state.store import sql_dpid
from ryu_app.state.switch import Switch

LOG = logging.getLogger(__name__)

MIGRATIONS = [
    """CREATE TABLE links (dpid INTEGER NOT NULL, port INTEGER NOT NULL, peer INTEGER NOT NULL);
    CREATE TABLE declared_ports (dpid INTEGER NOT NULL, port INTEGER NOT NULL, is_link INTEGER);
    CREATE TABLE switch_groups (name TEXT NOT NULL, dpid INTEGER NOT NULL);
    CREATE TABLE unpatched (dpid INTEGER PRIMARY KEY);
    CREATE TABLE above (statement TEXT PRIMARY KEY);"""
]

PROBE_INTERVAL = 5.0  # Seconds.
_CALM = 0.02  # Seconds for news of links to collect.

Plans = Mapping[tuple[str, Merge | Threshold], Members]  # By the statement's name and its plan.


class Network:
    """Any thread may call it. `refresh` brings a switch's flows into line with the links."""

    def __init__(self, controller: Controller, refresh: Callable[[Switch], None]) -> None:
        self.controller = controller
        self.links = Links(controller.store)
        self.groups: dict[str, frozenset[int]] = {}
        self.jobs: dict[str, Job] = {}
        self._plans: dict[str, Merge | Threshold] = {}
        self._refresh = refresh
        self._refreshing: dict[Switch, bool] = {}  # Whether it has to be done once more.
        self._lock = threading.Lock()
        self._stale = threading.Event()
        self._started = time.monotonic()
        with controller.store.transaction() as db:
            self._unpatched = {dpid % 2**64 for (dpid,) in db.execute("SELECT * FROM unpatched")}
            for name, dpid in db.execute("SELECT * FROM switch_groups"):
                self.groups[name] = self.groups.get(name, frozenset()) | {dpid % 2**64}
        self._patched = set(self.switches())
        self.is_plural = len(self._patched) > 1  # A lone switch gets no probes.
        threading.Thread(target=self._discover, name="links", daemon=True).start()

    def switches(self) -> dict[int, Switch]:
        """Returns the switches that can run queries, connected or not."""
        return {s.dpid: s for s in self.controller.switches() if s.dpid not in self._unpatched}

    def set_group(self, name: str, dpids: Iterable[int]) -> None:
        """A group with no members does not exist."""
        members = frozenset(dpids)
        with self.controller.store.transaction() as db:
            db.execute("DELETE FROM switch_groups WHERE name = ?", [name])
            rows = [(name, sql_dpid(dpid)) for dpid in members]
            db.executemany("INSERT INTO switch_groups VALUES (?, ?)", rows)
        self.groups = {key: each for key, each in (self.groups | {name: members}).items() if each}

    def run(self, plans: Plans) -> None:
        """Makes the jobs those that `plans` need. Calls must not overlap."""
        store, jobs = self.controller.store, {}
        for (name, plan), members in plans.items():
            if self._plans.get(name) == plan:
                jobs[name] = self.jobs[name]
                jobs[name].members = members
            elif isinstance(plan, Merge):
                jobs[name] = MergeJob(name, members, plan)
            else:
                jobs[name] = MonitorJob(name, members, plan, store)
        old, self.jobs, self._plans = self.jobs, jobs, dict(plans.keys())
        for job in set(old.values()) - set(jobs.values()):
            job.stop()
        for job in set(jobs.values()) - set(old.values()):
            job.start(self._started)
        with store.transaction(durable=False) as db:
            gone = [(name,) for name in old.keys() - jobs.keys()]
            db.executemany("DELETE FROM above WHERE statement = ?", gone)

    def welcome(self, switch: Switch, session: Session) -> None:
        """Starts to listen to a switch that is connecting."""
        if bool(session.no_events) != (switch.dpid in self._unpatched):
            self._unpatched ^= {switch.dpid}
            with self.controller.store.transaction(durable=False) as db:
                db.execute("DELETE FROM unpatched WHERE dpid = ?", [sql_dpid(switch.dpid)])
                if session.no_events:
                    db.execute("INSERT INTO unpatched VALUES (?)", [sql_dpid(switch.dpid)])
        if session.no_events:
            return
        connection = session.connection
        connection.on_message = partial(self._hear, switch, connection, connection.on_message)
        self._patched.add(switch.dpid)
        if not self.is_plural and len(self._patched) > 1:
            self.is_plural = True
            self._stale.set()

    def probe(self, dpid: int, connection: Connection, asks: bool = True) -> None:
        """Sends a probe out of every port. With `asks`, a switch that gets it sends one back."""
        connection.send(probes.packet_out(self.links.probe(dpid, asks), ofp.OFPP_ALL))

    def _hear(
        self, switch: Switch, connection: Connection, pass_on: Callable[[bytes], None], whole: bytes
    ) -> None:
        signal = signals.signal_of(whole) if whole[1] == ofp.OFPT_PACKET_IN else None
        if not signal:
            if whole[1] == ofp.OFPT_PORT_STATUS and self.is_plural:
                self.probe(switch.dpid, connection)
            pass_on(whole)
            return
        port, frame = probes.unpack_packet_in(whole)
        if signal is signals.Signal.NOTE:
            try:
                name, note = signals.read_note(frame)
            except (ValueError, TypeError):
                return
            if job := self.jobs.get(name):
                job.notes.put((switch.dpid, note))
        elif probe := self.links.read_probe(frame):
            peer, asks = probe
            if asks:
                connection.send(probes.packet_out(self.links.probe(switch.dpid, False), port))
            if self.links.heard(switch.dpid, port, peer):
                LOG.info("switch %d: port %d leads to switch %d", switch.dpid, port, peer)
                self._stale.set()

    def _discover(self) -> None:
        due = 0.0
        while True:
            stale = self._stale.wait(max(due - time.monotonic(), 0))
            time.sleep(_CALM)
            if stale:
                self._stale.clear()
            known = self.switches()
            sessions = {dpid: session for dpid, s in known.items() if (session := s.session)}
            if time.monotonic() >= due:
                due = time.monotonic() + PROBE_INTERVAL
                stale |= self.links.expire(sessions.keys(), known.keys())
                for dpid, session in sessions.items() if self.is_plural else ():
                    self.probe(dpid, session.connection, asks=False)
            if stale:
                for dpid in sessions:
                    self.refresh_soon(known[dpid])
                try:
                    self.links.save()
                except ControllerError as error:
                    LOG.error("cannot store the links: %s", error)

    def refresh_soon(self, switch: Switch) -> None:
        """Refreshes `switch` in a thread, which is its only one however long it takes."""
        with self._lock:
            running, self._refreshing[switch] = switch in self._refreshing, True
        if not running:
            threading.Thread(target=self._keep_fresh, args=[switch], daemon=True).start()

    def _keep_fresh(self, switch: Switch) -> None:
        while True:
            with self._lock:
                if not self._refreshing[switch]:
                    del self._refreshing[switch]
                    return
                self._refreshing[switch] = False
            try:
                self._refresh(switch)
            except ControllerError as error:
                LOG.warning("switch %d: cannot follow its links: %s", switch.dpid, error)
