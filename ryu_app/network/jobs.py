"""The threads that look after statements that span switches, one for each."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ryu_app.network import asking, merging
from ryu_app.network.asking import Answer
from ryu_app.network.merging import Merge
from ryu_app.network.zones import Coordinator, Threshold
from ryu_app.state.store import Store
from ryu_app.state.switch import Switch

LOG = logging.getLogger(__name__)

_TICK = 0.25  # Seconds between looks at which switches there are.
_RETRY = 1.0  # Seconds between polls while a switch is connected, but does not take part.
_GRACE = 10.0  # Seconds that a controller which has just started waits for its switches.

Members = Callable[[], Mapping[int, Switch]]
Note = tuple[int, Answer]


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

    def _run(self) -> None:
        pause = 0.0
        while not self._stopped:
            notes: list[Note | None] = []
            try:
                while True:
                    notes.append(self.notes.get(timeout=0 if notes else pause))
            except queue.Empty:
                pause = _TICK
            try:
                members = self.members()
                early = time.monotonic() < self._complete_by
                if not self._stopped and not (early and any(map(_is_away, members.values()))):
                    self.work([note for note in notes if note], members)
            except Exception:
                LOG.exception("cannot coordinate %s", self.name)

    def work(self, notes: list[Note], members: Mapping[int, Switch]) -> None:
        raise NotImplementedError

    def status(self) -> dict[str, Any]:
        raise NotImplementedError


def _is_away(switch: Switch) -> bool:
    return not switch.connections


class MergeJob(Job):
    def __init__(self, name: str, members: Members, plan: Merge) -> None:
        super().__init__(name, members)
        self._wait = plan.wait
        self._n_merged = 0
        self._missing: list[int] = []
        self._latest: tuple[int, set[int]] = (-1, set())  # A window, and who is in its result.

    def work(self, notes: list[Note], members: Mapping[int, Switch]) -> None:
        latest, merged = self._latest
        ends = {note["end"] for dpid, note in notes if note["end"] != latest or dpid not in merged}
        if notes and not ends:
            self._latest = (-1, set())  # Those crossed the merge. Any further one is news.
        for end in sorted(ends):
            if (missing := merging.merge(self.name, end, members, self._wait)) is not None:
                self._n_merged += 1
                self._missing, self._latest = missing, (end, members.keys() - missing)

    def status(self) -> dict[str, Any]:
        return {"merged": self._n_merged, "missing": self._missing}


class MonitorJob(Job):
    def __init__(self, name: str, members: Members, threshold: Threshold, store: Store) -> None:
        super().__init__(name, members)
        with store.transaction() as db:
            above = db.execute("SELECT 1 FROM above WHERE statement = ?", [name]).fetchone()
        self._coordinator = Coordinator(
            threshold, self._ask, bool(above), partial(self._remember, store)
        )
        self._switches: Mapping[int, Switch] = {}
        self._connections: dict[int, object] = {}
        self._polled = 0.0

    def _remember(self, store: Store, above: bool) -> None:
        change = "REPLACE INTO above VALUES (?)" if above else "DELETE FROM above WHERE statement=?"
        with store.transaction(durable=False) as db:
            db.execute(change, [self.name])

    def _ask(self, questions: Mapping[int, str]) -> dict[int, Answer]:
        return asking.ask_all(
            {self._switches[d]: [asking.question(self.name, text)] for d, text in questions.items()}
        )

    def work(self, notes: list[Note], members: Mapping[int, Switch]) -> None:
        coordinator = self._coordinator
        connections: dict[int, object] = {d: asking.responsive(s) for d, s in members.items()}
        absent = {dpid for dpid, each in connections.items() if each} - coordinator.zones.keys()
        due = time.monotonic() >= self._polled + _RETRY
        if (
            connections != self._connections
            or any(dpid in absent for dpid, _ in notes)
            or (due and (absent or not coordinator.is_sound))
        ):
            self._switches, self._connections = members, connections
            self._polled, coordinator.is_sound = time.monotonic(), False
            coordinator.watch(members.keys())
        for dpid, note in notes:
            coordinator.hear(dpid, note)
        coordinator.step()
        if coordinator.is_busy:
            self.notes.put(None)

    def status(self) -> dict[str, Any]:
        coordinator = self._coordinator
        return {
            "above": coordinator.above,
            "polled_value": coordinator.value,
            "sites": coordinator.sites,
            "messages": coordinator.n_messages,
            "missing": sorted(self._switches.keys() - coordinator.zones.keys()),
        }
