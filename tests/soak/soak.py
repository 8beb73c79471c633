"""Runs a switch and a controller under full load and constant change, and checks them."""

import os
import random
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from evs_tools import pmd, process
from evs_tools.cc import compile_c
from evs_tools.controller import Controller
from evs_tools.errors import EvsError
from evs_tools.switch import Switch
from evs_tools.testbeds.base import BRIDGE, BRIDGE_SETTINGS
from evs_tools.testbeds.namespaces import quiet_namespace
from tests.soak import books, gauges, ports, rest
from tests.soak.board import Board
from tests.soak.churn import Churn
from tests.soak.gauges import Gauge

SOURCES = [Path(__file__).with_name(f"{name}.c") for name in ("lane", "frame", "link", "verdicts")]

# Parts of the run. One controller lives through CALM, so that it has time to show a leak.
CALM = 0.2, 0.8
SWITCH_IS_WARM = 0.2
CONTROLLER_IS_WARM = 0.4

WARM_EVENTS = 1_000_000  # Until then, the switch's tables touch new pages.


class Soak:
    """`findings` are what is wrong, as the check that failed and why. `lines` are the report."""

    def __init__(self, build, kind, n_lanes, seed):
        self._build, self._kind, self._n_lanes = build, ports.KINDS[kind], n_lanes
        self._rng = random.Random(seed)
        self._cores = sorted(os.sched_getaffinity(0))
        self.findings, self.lines = [], []
        self._gauges = {}

    def run(self, seconds, meddle=lambda soak: None):
        """`meddle` is called between changes. It is how tests plant a fault."""
        try:
            with ExitStack() as stack:
                self._set_up(stack)
                self._load(seconds, meddle)
                self._check_verdicts()
                self._check_books()
                self._check_gauges()
                if "Traceback" in (log := self.controller.log()):
                    self.findings.append(("crash", log[log.index("Traceback") :][:4000]))
        except EvsError as error:
            self.findings.append(("crash", str(error)))
        return self

    def _set_up(self, stack):
        netns, self.hosts = quiet_namespace(stack), quiet_namespace(stack)
        polling = [self._cores[-1 - lane % len(self._cores)] for lane in range(self._n_lanes)]
        mask = {"pmd-cpu-mask": f"{sum(1 << core for core in set(polling)):x}"}
        config = self._kind.other_config | mask | {"pmd-maxsleep": 50}
        self.switch = stack.enter_context(Switch(self._build, netns=netns, other_config=config))
        self.switch.add_bridge(BRIDGE, *BRIDGE_SETTINGS, "fail_mode=secure")
        ports.add_host(self.switch, self.hosts)
        links = [
            self._kind.add(stack, self.switch, self.hosts, lane, polling)
            for lane in range(self._n_lanes)
        ]
        self._results = books.Results(stack, self.hosts)
        self.controller = stack.enter_context(Controller(netns=netns))
        self.controller.attach(self.switch, BRIDGE)

        path = self.switch.rundir / "board"
        self.board = Board.create(path)
        self.churn = Churn(self.controller, self.board, self._n_lanes, self._rng)
        self.churn.begin()

        program = compile_c("lane", SOURCES, engine=False)
        self._complaints = self.switch.rundir / "lanes.log"
        log = stack.enter_context(self._complaints.open("a"))
        self._lanes = []
        for lane, link in enumerate(links):
            # A sender that moved between cores could have its frames reordered by the kernel.
            pinned = "taskset", "--cpu-list", self._cores[lane % len(self._cores)]
            argv = *self.hosts.prefix, *pinned, program, path, lane, self._kind.depth, *link
            self._lanes.append(stack.enter_context(process.running(*argv, stdout=log, stderr=log)))
            stack.callback(self._lanes[-1].kill)  # After a crash, it would wait for its events.

    def _load(self, seconds, meddle):
        start = sampled = restarted = time.monotonic()
        while (part := ((now := time.monotonic()) - start) / seconds) < 1:
            if any(lane.poll() is not None for lane in self._lanes):
                break
            if not CALM[0] < part < CALM[1] and now - restarted > min(5, seconds / 20):
                self.churn.step_into_a_restart()
                restarted = time.monotonic()
                continue
            self.churn.step()
            meddle(self)
            if now - sampled > seconds / 1000:
                self._sample(part)
                sampled = now
        if any([process.stop(lane, timeout=90) for lane in self._lanes]):
            raise EvsError(f"a lane failed:\n{self._complaints.read_text(errors='replace')}")
        self._seconds = time.monotonic() - start

    def _sample(self, part):
        def note(name, unit, bound, value):
            self._gauges.setdefault(name, Gauge(name, unit, bound)).note(value)

        if part > SWITCH_IS_WARM:
            pid = self.switch.pid
            # A sanitizer keeps what is freed.
            if not self.switch.is_instrumented and self.board.total("events") > WARM_EVENTS:
                note("switch's memory", "MiB", 4, gauges.memory(pid))
            note("switch's descriptors", "", 4, gauges.descriptors(pid))
            note("store's size", "MiB", 1, gauges.database_size(self.controller.state / "rules.db"))
        if CONTROLLER_IS_WARM < part < CALM[1]:
            pid = self.controller.pid
            note("controller's memory", "MiB", 8, gauges.memory(pid))
            note("controller's descriptors", "", 4, gauges.descriptors(pid))
            note("controller's threads", "", 4, gauges.threads(pid))

    def _report(self, check, is_fine, line):
        self.lines.append(line)
        if not is_fine:
            self.findings.append((check, line))

    def _check_verdicts(self):
        total, counts = self.board.total, self.churn.counts
        busy = [work.busy_cycles / work.cycles for work in pmd.work(self.switch)]
        self.lines += [
            f"{total('events'):,} events in {self._seconds:.0f} s: "
            f"{total('events') / self._seconds:,.0f} a second"
            + "".join(f"; a polling thread was {share:.0%} busy" for share in busy),
            f"requests: {counts['flowentry']:,} for rules, {counts['queries']:,} for queries, "
            f"{counts['patterns']:,} for pattern sets, {counts['reports']:,} for reports; "
            f"{counts['restarts']} restarts of the controller",
        ]
        for changer in self.churn.changers:
            entry = changer.entry
            self._report(
                "verdicts",
                entry.total("events") and not entry.total("wrong"),
                f"{changer.name}: {entry.total('wrong'):,} wrong of {entry.total('events'):,} "
                f"events; {entry.total('delivered'):,} delivered; "
                f"{entry.total('in_doubt'):,} during one of {entry.acknowledged:,} changes",
            )
        if complaints := self._complaints.read_text(errors="replace"):
            self.findings.append(("verdicts", complaints))

    def _check_books(self):
        self.churn.send(rest.query(f"port{self.churn.changers[-1].port}", None))  # Flushes it.

        def accounts():
            parts = self.switch, self.controller.api, self.board, self.churn.changers
            return books.accounts(*parts, self._results)

        with suppress(EvsError):  # Each thread hands in its counts once a second.
            process.wait_for(lambda: all(map(books.balances, accounts())), "the counts", 15)
        for account in accounts():
            self._report("books", books.balances(account), books.describe(account))

    def _check_gauges(self):
        for gauge in self._gauges.values():
            level, growth, minutes = gauge.trend()
            unit = gauge.unit and f" {gauge.unit}"
            self._report(
                gauge.name,
                growth <= gauge.bound,
                f"{gauge.name}: {level:.1f}{unit}, {growth:+.2f} in {minutes:.1f} minutes "
                f"(at most +{gauge.bound})",
            )
