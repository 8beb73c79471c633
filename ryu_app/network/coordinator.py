"""The coordinator of geometric monitoring.

A switch that leaves its zone reports, and moves the zone along. Most reports need no answer. The
coordinator narrows the costliest zones when they no longer fit in the slack, widens one that is far
below its share, and polls only to confirm a crossing."""

import math
import random
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

from ryu_app.network.asking import TIMEOUT, Answer, Note
from ryu_app.network.spans import Threshold
from ryu_app.network.zones import Estimate, Report, Zone

# Both are parts of a switch's share of the slack.
_NARROWED = 0.5  # What a zone is cut down to.
_CRAMPED = 0.3  # A switch that reports from a smaller zone gets its whole share.


class Channel(Protocol):
    """To one statement on each switch. Texts and answers are by datapath ID."""

    def tell(self, texts: Mapping[int, str]) -> None: ...

    def ask(self, texts: Mapping[int, str]) -> dict[int, Answer]: ...

    def receive(self, timeout: float) -> Sequence[Note]:
        """Returns the notes that have come, in their order, waiting if there are none."""


class Coordinator:
    """Watches one threshold. `above` is the side last announced, and `announced` hears of each."""

    def __init__(
        self,
        threshold: Threshold,
        channel: Channel,
        above: bool = False,
        announced: Callable[[bool], None] = lambda _: None,
    ) -> None:
        self.threshold, self.above = threshold, above
        self.reports: dict[int, Report] = {}  # Of the switches that are watched.
        self.estimate = Estimate(threshold, ())
        self.n_messages = 0  # In both directions.
        self._channel, self._announced = channel, announced
        self._members: Collection[int] = ()
        self._notes: deque[Note] = deque()
        self._epoch = random.getrandbits(48)  # So that none from before a restart is taken.
        self._sent: dict[int, int] = {}  # The epoch of each zone that may be on its way.

    def watch(self, members: Collection[int], reachable: Collection[int]) -> None:
        """Starts afresh, with the switches that should take part and those of them that can."""
        self._members = set(members)
        self.reports, self._sent = {}, {}
        epoch = self._poll(reachable)
        self._notes = deque(
            each for each in self._notes if each.dpid in reachable and each.body["epoch"] == epoch
        )
        self._judge(first := self._take_next(reachable))
        self._balance(first & self.reports.keys())

    def call(self, dpids: Collection[int]) -> int:
        """Asks switches to report, and returns the epoch that their notes will have."""
        self._epoch += 1
        self._tell(dict.fromkeys(dpids, f"report {self._epoch}"))
        return self._epoch

    def hear(self, notes: Sequence[Note]) -> None:
        """Call `step` next."""
        self.n_messages += len(notes)
        self._notes += (each for each in notes if each.dpid in self._members)

    @property
    def is_busy(self) -> bool:
        return bool(self._notes)

    def step(self) -> None:
        """Goes through the notes in their order, so that a short excursion is seen too."""
        n_left, heard = len(self._notes), set()
        while True:
            fresh = self._take_round()
            self._judge(fresh)
            heard |= fresh
            if (n_left := min(n_left - len(fresh), len(self._notes))) <= 0:
                break
        self._balance(heard & self.reports.keys())

    def _tell(self, texts: Mapping[int, str]) -> None:
        if texts:
            self.n_messages += len(texts)
            self._channel.tell(texts)

    def _poll(self, dpids: Collection[int]) -> int:
        """Waits for a report from each switch. One that sends none is no longer watched."""
        epoch, silent, deadline = self.call(dpids), set(dpids), time.monotonic() + TIMEOUT
        while silent and (left := deadline - time.monotonic()) > 0:
            self.hear(notes := self._channel.receive(left))
            silent -= {each.dpid for each in notes if each.body["epoch"] == epoch}
        for dpid in silent:
            self.reports.pop(dpid, None)
        return epoch

    def _take(self, note: Note) -> None:
        body, zone = note.body, Zone(*note.body["widths"])
        if note.dpid in self.reports and body["epoch"] < self._sent.get(note.dpid, 0):
            zone = self.reports[note.dpid].zone  # It crossed this one, which holds by now.
        self.reports[note.dpid] = Report(body["n"], body["mean"], body["spread"], zone)

    def _take_round(self) -> set[int]:
        """Takes notes until a switch comes again: those of different switches have no order."""
        fresh: set[int] = set()
        while self._notes and self._notes[0].dpid not in fresh:
            fresh.add(self._notes[0].dpid)
            self._take(self._notes.popleft())
        return fresh

    def _take_next(self, dpids: Collection[int]) -> set[int]:
        """Takes the first note of each of some switches, and returns those that had one."""
        notes, self._notes = self._notes, deque()
        taken: set[int] = set()
        for note in notes:
            if note.dpid in dpids and note.dpid not in taken:
                taken.add(note.dpid)
                self._take(note)
            else:
                self._notes.append(note)
        return taken

    def _confirm(self, fresh: set[int]) -> None:
        """Adds to `fresh` the switches whose readings may have moved since they reported."""
        stale = {dpid for dpid, each in self.reports.items() if any(each.zone)} - fresh
        self._poll(stale - {each.dpid for each in self._notes})
        fresh |= self._take_next(stale)

    def _has_crossed(self) -> bool:
        self.estimate = Estimate(self.threshold, self.reports.values())
        return bool(self.estimate.n) and self.estimate.above != self.above

    def _judge(self, fresh: set[int]) -> None:
        if not self._has_crossed():
            return
        self._confirm(fresh)
        if not self._has_crossed():
            return
        estimate, partial = self.estimate, len(self.reports) < len(self._members)
        alert = f"alert {estimate.value!r} {estimate.above:d} {estimate.n} {partial:d}"
        for dpid in sorted(self.reports, key=lambda dpid: (not self.reports[dpid].n, dpid)):
            self.n_messages += 2
            if self._channel.ask({dpid: alert}):
                self._announced(estimate.above)
                self.above = estimate.above
                return

    def _balance(self, heard: Collection[int]) -> None:
        """Makes the zones fit in the slack. The switches `heard` have just reported."""
        estimate, reports = self.estimate, self.reports
        shares = {d: estimate.slack * each.n / max(estimate.n, 1) for d, each in reports.items()}
        costs = {dpid: estimate.cost(each) for dpid, each in reports.items()}
        spare, zones = estimate.slack - math.fsum(costs.values()), {}

        def resize(dpid: int, zone: Zone) -> float:
            """Returns the slack that this takes."""
            zones[dpid], before = zone, costs[dpid]
            reports[dpid] = reports[dpid]._replace(zone=zone)
            costs[dpid] = estimate.cost(reports[dpid])
            return costs[dpid] - before

        for dpid in sorted(reports, key=lambda d: (_NARROWED * shares[d] - costs[d], d)):
            if spare >= 0 or costs[dpid] <= _NARROWED * shares[dpid]:
                break
            spare -= resize(dpid, estimate.fit(reports[dpid], _NARROWED * shares[dpid]))
        for dpid in sorted(set(heard) - zones.keys()):
            zone = estimate.fit(reports[dpid], min(shares[dpid], spare + costs[dpid]))
            if min(reports[dpid].zone[:2]) < _CRAMPED * min(zone[:2]):
                spare -= resize(dpid, zone)

        self._epoch += 1
        self._sent |= dict.fromkeys(zones, self._epoch)
        words = {d: map(repr, (self._epoch, int(d in heard), *zone)) for d, zone in zones.items()}
        self._tell({dpid: " ".join(["zone", *each]) for dpid, each in words.items()})
