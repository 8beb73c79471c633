"""Changes everything over REST, all the while, and kills the controller in the middle of it."""

import threading
from collections import Counter

from evs_tools.client import Rejected, Unreachable
from evs_tools.testbeds.base import DPID
from tests.soak import rest, subjects
from tests.soak.board import N_VERSIONS, Version
from tests.soak.ports import HOST_PORT


class Changer:
    """Takes one subject from version to version, and keeps the lanes informed."""

    def __init__(self, subject, board, rng):
        self.subject = subject
        self.name = subject.changes.__name__
        self.port, self.entry = board.add()
        self.entry.template = subject.template.encode()
        for name in subject._fields[2:]:
            setattr(self.entry, name, getattr(subject, name))
        self._changes = subject.changes(rng, self.port)
        self._epoch = 0

    def is_settled(self, n_lanes):
        """Tells whether each lane has checked an event that only the latest version may judge."""
        return all(t.settled == self.entry.acknowledged for t in self.entry.tallies[:n_lanes])

    def change(self, send):
        change, number = next(self._changes), self.entry.requested + 1
        self._epoch += not change.keeps_state
        self.entry.versions[number % N_VERSIONS] = Version(*change[1:-1], self._epoch)
        self.entry.requested = number
        for request in change.requests:
            send(request)
        self.entry.acknowledged = number


class Churn:
    def __init__(self, controller, board, n_lanes, rng):
        self.changers = [Changer(subject, board, rng) for subject in subjects.SUBJECTS]
        self.counts = Counter()
        self._controller = controller
        self._n_lanes = n_lanes
        self._rng = rng
        self._bystanders = subjects.bystanders(rng)
        self._killed = False

    def begin(self):
        """Installs the first version of everything."""
        to_host = rest.flow(subjects.RESULTS_PORT, [{"type": "OUTPUT", "port": HOST_PORT}])
        self.send(rest.flows(rest.flow(None, [subjects.BACK], priority=1), to_host))
        for changer in self.changers:
            changer.change(self.send)

    def step(self):
        changer = self._rng.choice(self.changers)
        if changer.is_settled(self._n_lanes):
            changer.change(self.send)
        if self._rng.random() < 0.3:
            self.send(next(self._bystanders))
        if self._rng.random() < 0.1:
            self.send(rest.Request("GET", self._rng.choice(self._reports())))

    def _reports(self):
        windows = f"/queries/port{self.changers[-1].port}"
        hits = f"/switches/{DPID}/patterns/noise/hits"
        rules = f"/switches/{DPID}/rules", f"/stats/flow/{DPID}"
        return "/metrics", "/health", hits, windows, f"{windows}/streams/results", *rules

    def step_into_a_restart(self):
        """Goes on until the controller is gone, and has been started again."""

        def end():
            self._killed = True
            self._controller.stop(kill=self._rng.random() < 0.8)

        self._ending = threading.Timer(self._rng.uniform(0, 0.05), end)
        self._ending.start()
        before = self.counts["restarts"]
        while self.counts["restarts"] == before:
            self.step()

    def send(self, request):
        """Returns once `request` is acknowledged, which may take a second try."""
        options = {"json": request.json, "content": request.content}
        try:
            self._call(request, options)
        except Unreachable:
            if not self._killed:
                raise
            self._restart()
            try:
                self._call(request, options)
            except Rejected as error:
                if (request.method, error.status) != ("DELETE", 404):
                    raise
        kind = next((k for k in ("flowentry", "patterns", "queries") if k in request.path), None)
        self.counts["reports" if request.method == "GET" else kind] += 1

    def _call(self, request, options):
        reply = self._controller.api.send(request.method, request.path, **options)
        if reply.status_code != 200:
            raise Rejected(reply.status_code, f"{request.method} {request.path}: {reply.text}")

    def _restart(self):
        self._ending.join()
        self._killed = False
        self._controller.start()
        self._controller.wait_for_switch(DPID)
        self.counts["restarts"] += 1
