"""The coordinator of geometric monitoring.

The threshold's condition is written as a sum with a term for each switch, its load, that stays
within a capacity. A switch's zone is the readings whose load is within its share of that, so
nothing can cross while all are silent. Some of the capacity is kept back, to settle with one switch
what would otherwise take them all."""

import math
import random
from collections.abc import Callable, Collection
from typing import NamedTuple

from ryu_app.network.asking import Answer, Ask

_HANDED_OUT = 0.5  # Of the slack, at first.
_SAFE = 1 - 1e-6  # Of the slack, to leave room for rounding.


class Threshold(NamedTuple):
    variance: bool  # Or else the mean.
    level: float


class Report(NamedTuple):
    """Of the latest readings at a switch. `squares` are of their distances from the mean."""

    epoch: int
    version: int
    n: int
    mean: float
    squares: float


class Zone(NamedTuple):
    """As in evs-stage-monitor.c."""

    epoch: int
    n: int
    centre: float
    a: float = 0
    b: float = 0
    c: float = 0
    r: float = 0
    bound: float = 0

    def load(self, report: Report) -> float:
        s1 = report.n * (report.mean - self.centre)
        s2 = report.squares + s1 * (report.mean - self.centre)
        return self.a * s1 + self.b * s2 + self.c * (s1 - self.r) ** 2


class Coordinator:
    """Watches one threshold. `above` is the side last announced, and `announced` hears of each."""

    def __init__(
        self,
        threshold: Threshold,
        ask: Ask,
        above: bool = False,
        announced: Callable[[bool], None] = lambda _: None,
    ) -> None:
        self.threshold, self.above = threshold, above
        self.value: float | None = None  # As of the last poll.
        self.sites = 0
        self.zones: dict[int, Zone] = {}  # Of the switches that are watched.
        self.is_sound = False  # Every switch that is watched has its zone, and no alert is owed.
        self.n_reports = 0  # The messages with readings.
        self.n_messages = 0  # All, in both directions.
        self._ask, self._announced = ask, announced
        self._members: Collection[int] = ()
        self._reserve = 0.0
        self._epoch = random.getrandbits(48)  # So that no zone from before a restart is taken.
        self._outside: dict[int, Report] = {}

    def watch(self, members: Collection[int]) -> None:
        """Starts afresh, with the switches that should take part."""
        self._members = members
        self._poll()

    def hear(self, dpid: int, note: Answer) -> None:
        """Takes the note of a switch that has left its zone. Call `step` next."""
        self.n_messages += 1
        self._left(dpid, note)

    @property
    def is_busy(self) -> bool:
        return bool(self._outside)

    def step(self) -> None:
        """Gives new zones to the switches that have left theirs. They may have left those too."""
        outside, self._outside = self._outside, {}
        if not outside:
            return
        zones = {dpid: self.zones[dpid] for dpid in outside}
        loads = {dpid: zones[dpid].load(report) for dpid, report in outside.items()}
        spare = self._reserve - sum(loads[dpid] - zone.bound for dpid, zone in zones.items())
        if spare <= 0 or any(zones[dpid].n != report.n for dpid, report in outside.items()):
            self._poll()
            return
        share = spare / max(math.sqrt(len(self.zones)), len(zones) + 1)
        self._reserve = spare - share * len(zones)
        self._send({d: zone._replace(bound=loads[d] + share) for d, zone in zones.items()}, outside)

    def _exchange(self, questions: dict[int, str]) -> dict[int, Answer]:
        answers = self._ask(questions)
        self.n_messages += len(questions) + len(answers)
        return answers

    def _left(self, dpid: int, answer: Answer) -> None:
        report = Report(**answer)
        self.n_reports += 1
        if dpid in self.zones and self.zones[dpid].epoch == report.epoch:
            self._outside[dpid] = report

    def _send(self, zones: dict[int, Zone], reports: dict[int, Report]) -> None:
        self._epoch += 1
        self.zones = self.zones | {d: zone._replace(epoch=self._epoch) for d, zone in zones.items()}
        words = {dpid: map(repr, (*self.zones[dpid], reports[dpid].version)) for dpid in zones}
        answers = self._exchange({dpid: " ".join(["zone", *words[dpid]]) for dpid in zones})
        self.is_sound &= len(answers) == len(zones)
        for dpid, answer in answers.items():
            if answer:
                self._left(dpid, answer)

    def _poll(self) -> None:
        answers = self._exchange(dict.fromkeys(self._members, "report"))
        reports = {dpid: Report(**answer) for dpid, answer in answers.items()}
        self.n_reports += len(reports)
        self.zones, self._outside, self.is_sound = {}, {}, True
        self.sites = n = sum(each.n for each in reports.values())
        if not n:
            self.value, self._reserve = None, 0
            self._send(dict.fromkeys(reports, Zone(0, 0, 0)), reports)
            return

        mean = math.fsum(each.n * each.mean for each in reports.values()) / n
        squares = (each.squares + each.n * (each.mean - mean) ** 2 for each in reports.values())
        self.value = math.fsum(squares) / n if self.threshold.variance else mean
        above = self.value > self.threshold.level
        if above != self.above:
            self._alert(above, reports)

        slack = n * abs(self.value - self.threshold.level) * _SAFE
        self._reserve = slack * (1 - _HANDED_OUT)
        zones = {}
        for dpid, report in reports.items():
            zone = self._shape(report, mean, above)
            zones[dpid] = zone._replace(
                bound=zone.load(report) + slack * _HANDED_OUT * report.n / n
            )
        self._send(zones, reports)

    def _shape(self, report: Report, mean: float, above: bool) -> Zone:
        """Returns a zone such that the loads' sum rises at least as fast as the slack falls."""
        zone = Zone(0, report.n, mean)
        if not self.threshold.variance:
            return zone._replace(a=-1 if above else 1)
        if not above:
            return zone._replace(b=1)  # The squares about any centre are at least the variance's.
        # The mean's drift takes from them too, by no more than the switches' own drifts do.
        return zone._replace(b=-1, c=1 / max(report.n, 1), r=report.n * (report.mean - mean))

    def _alert(self, above: bool, reports: dict[int, Report]) -> None:
        partial = len(reports) < len(self._members)
        alert = f"alert {self.value!r} {above:d} {self.sites} {partial:d}"
        for dpid in sorted(reports, key=lambda dpid: not reports[dpid].n):
            if self._exchange({dpid: alert}):
                self._announced(above)
                self.above = above
                return
        self.is_sound = False
