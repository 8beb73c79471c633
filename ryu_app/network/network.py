"""The switches as a whole: their groups and links, and the jobs that span them."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.network import asking
from ryu_app.network.discovery import Discovery
from ryu_app.network.jobs import Job, Members, MergeJob, MonitorJob, RollCallJob
from ryu_app.network.links import Links
from ryu_app.network.spans import Merge, RollCall, Threshold
from ryu_app.openflow import wire
from ryu_app.openflow.connection import Connection
from ryu_app.openflow.session import Session
from ryu_app.state.controller import Controller
from ryu_app.state.searches import Searches
from ryu_app.state.store import sql_dpid
from ryu_app.state.switch import Switch

MIGRATIONS = [
    """CREATE TABLE links (dpid INTEGER NOT NULL, port INTEGER NOT NULL, peer INTEGER NOT NULL);
    CREATE TABLE declared_ports (dpid INTEGER NOT NULL, port INTEGER NOT NULL, is_link INTEGER);
    CREATE TABLE switch_groups (name TEXT NOT NULL, dpid INTEGER NOT NULL);
    CREATE TABLE unpatched (dpid INTEGER PRIMARY KEY);
    CREATE TABLE above (statement TEXT PRIMARY KEY);"""
]

Plan = Merge | Threshold | RollCall
Plans = Mapping[str, tuple[Plan, Members]]  # By the statement's name.


class Network:
    """Any thread may call it. `refresh` brings a switch's flows into line with the links."""

    def __init__(self, controller: Controller, refresh: Callable[[Switch], None]) -> None:
        self.controller = controller
        self.links = Links(controller.store)
        self.groups: dict[str, frozenset[int]] = {}
        self.jobs: dict[str, Job] = {}  # By statement.
        self._running: dict[tuple[str, Plan], Job] = {}
        self._searches = Searches(self.links.segment)
        self._started = time.monotonic()
        with controller.store.transaction() as db:
            self._unpatched = {dpid % 2**64 for (dpid,) in db.execute("SELECT * FROM unpatched")}
            for name, dpid in db.execute("SELECT * FROM switch_groups"):
                self.groups[name] = self.groups.get(name, frozenset()) | {dpid % 2**64}
        self.discovery = Discovery(self.links, self.switches, refresh)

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

    def _make_job(self, name: str, plan: Plan, members: Members) -> Job:
        if isinstance(plan, Merge):
            return MergeJob(name, members, plan)
        if isinstance(plan, Threshold):
            return MonitorJob(name, members, plan, self.controller.store)
        return RollCallJob(name, members)

    def run(self, plans: Plans) -> None:
        """Makes the jobs those that `plans` need. Calls must not overlap."""
        old, running, jobs = self._running, {}, {}
        for statement, (plan, members) in plans.items():
            key = plan.file if isinstance(plan, RollCall) else statement, plan
            if key not in running:
                running[key] = old.get(key) or self._make_job(*key, members)
                running[key].renew(members)
            jobs[statement] = running[key]
        gone = [(name,) for name in self.jobs.keys() - jobs.keys()]
        self._running, self.jobs = running, jobs
        for key in old.keys() - running.keys():
            old[key].stop()
        for key in running.keys() - old.keys():
            running[key].start(self._started)
        with self.controller.store.transaction(durable=False) as db:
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
        connection.send(asking.LISTEN)
        switch.neighbors.searches = self._searches
        self.discovery.welcome(switch, connection)

    def _hear(
        self, switch: Switch, connection: Connection, pass_on: Callable[[bytes], None], whole: bytes
    ) -> None:
        if whole[1] == ofp.OFPT_EXPERIMENTER and whole.startswith(wire.EVS_BYTES, wire.HEADER.size):
            note = asking.read_note(switch.dpid, whole)
            if note and (job := self.jobs.get(note.statement)):
                job.notes.put(note)
        elif not self.discovery.hear(switch, connection, whole):
            pass_on(whole)
