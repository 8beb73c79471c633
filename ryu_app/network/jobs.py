"""The threads that look after statements that span switches."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ryu_app.network import asking, merging, roll_call
from ryu_app.network.asking import Answer, Note
from ryu_app.network.coordinator import Coordinator
from ryu_app.network.spans import Merge, Threshold
from ryu_app.state.store import Store
from ryu_app.state.switch import Switch

LOG = logging.getLogger(__name__)

_TICK = 0.25  # Seconds between looks at which switches there are.
_RETRY = 1.0  # Seconds between calls to a switch that is connected, but does not take part.
_GRACE = 10.0  # Seconds that a controller which has just started waits for its switches.

Members = Callable[[], Mapping[int, Switch]]


class Job:
    """`members` returns the switches that should run the statement, connected or not."""

    def __init__(self, name: str, members: Members) -> None:
        self.name, self.members = name, members
        self.notes: queue.SimpleQueue[Note | None] = queue.SimpleQueue()
        self._stopped = False
        self._complete_by = 0.0

    def start(self, controller_started: float) -> None:
        self._complete_by = controller_started + _GRACE
        threading.Thread(target=self._run, name=self.name, daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        self.notes.put(None)

    def renew(self, members: Members) -> None:
        """Tells it that queries have changed, though not its own plan."""
        self.members = members

    def receive(self, timeout: float) -> list[Note]:
        notes: list[Note | None] = []
        with suppress(queue.Empty):
            while True:
                notes.append(self.notes.get(timeout=0 if notes else timeout))
        return [note for note in notes if note]

    def _run(self) -> None:
        pause = 0.0
        while not self._stopped:
            notes, pause = self.receive(pause), _TICK
            try:
                members = self.members()
                early = time.monotonic() < self._complete_by
                if not self._stopped and not (early and any(map(_is_away, members.values()))):
                    self.work(notes, members)
            except Exception:
                LOG.exception("cannot coordinate %s", self.name)

    def work(self, notes: list[Note], members: Mapping[int, Switch]) -> None:
        raise NotImplementedError

    def status(self) -> dict[str, Any]:
        return {}


def _is_away(switch: Switch) -> bool:
    return not switch.connections


class RollCallJob(Job):
    def work(self, notes: list[Note], members: Mapping[int, Switch]) -> None:
        for statement, dpid in dict.fromkeys((each.statement, each.dpid) for each in notes):
            if dpid in members:
                roll_call.call(statement, dpid, members)


class MergeJob(Job):
    def __init__(self, name: str, members: Members, plan: Merge) -> None:
        super().__init__(name, members)
        self._wait = plan.wait
        self._n_merged = 0
        self._missing: list[int] = []
        self._latest: tuple[int, set[int]] = (-1, set())  # A window, and who is in its result.

    def work(self, notes: list[Note], members: Mapping[int, Switch]) -> None:
        latest, merged = self._latest
        ends = {n.body["end"] for n in notes if n.body["end"] != latest or n.dpid not in merged}
        if notes and not ends:
            self._latest = (-1, set())  # Those crossed the merge. Any further one is news.
        for end in sorted(ends):
            if (missing := merging.merge(self.name, end, members, self._wait)) is not None:
                self._n_merged += 1
                self._missing, self._latest = missing, (end, members.keys() - missing)

    def status(self) -> dict[str, Any]:
        return {"merged": self._n_merged, "missing": self._missing}


class MonitorJob(Job):
    """It is its coordinator's channel."""

    def __init__(self, name: str, members: Members, threshold: Threshold, store: Store) -> None:
        super().__init__(name, members)
        with store.transaction() as db:
            above = db.execute("SELECT 1 FROM above WHERE statement = ?", [name]).fetchone()
        self._coordinator = Coordinator(threshold, self, bool(above), partial(self._keep, store))
        self._switches: Mapping[int, Switch] = {}
        self._connections: dict[int, object] | None = None
        self._called = 0.0

    def _keep(self, store: Store, above: bool) -> None:
        change = "REPLACE INTO above VALUES (?)" if above else "DELETE FROM above WHERE statement=?"
        with store.transaction(durable=False) as db:
            db.execute(change, [self.name])

    def renew(self, members: Members) -> None:
        super().renew(members)
        self._connections = None  # A switch may have lost the statement, and got it back.

    def tell(self, texts: Mapping[int, str]) -> None:
        for dpid, text in texts.items():
            if session := self._switches[dpid].session:
                session.connection.send(asking.question(self.name, text, quiet=True))

    def ask(self, texts: Mapping[int, str]) -> dict[int, Answer]:
        return asking.ask_each(self._switches, self.name, texts)

    def work(self, notes: list[Note], members: Mapping[int, Switch]) -> None:
        coordinator = self._coordinator
        connections: dict[int, object] = {d: asking.responsive(s) for d, s in members.items()}
        reachable = {dpid for dpid, each in connections.items() if each}
        coordinator.hear([each for each in notes if each.dpid in reachable])
        if connections != self._connections:
            if coordinator.is_busy and self._switches:
                coordinator.step()
            self._switches, self._connections = members, connections
            self._called = time.monotonic()
            coordinator.watch(members.keys(), reachable)
        elif time.monotonic() >= self._called + _RETRY:
            self._called = time.monotonic()
            coordinator.call(reachable - coordinator.reports.keys())
            coordinator.step()  # An alert may be owed.
        elif coordinator.is_busy:
            coordinator.step()
        if coordinator.is_busy:
            self.notes.put(None)

    def status(self) -> dict[str, Any]:
        coordinator = self._coordinator
        estimate = coordinator.estimate
        return {
            "above": coordinator.above,
            "reported_value": estimate.value if estimate.n else None,
            "sites": estimate.n,
            "messages": coordinator.n_messages,
            "missing": sorted(self._switches.keys() - coordinator.reports.copy().keys()),
        }
