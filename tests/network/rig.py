"""Several switches under the controller. Each is a process of its own, on a clock that we set."""

import json
import os
import signal
import sys
from contextlib import contextmanager

from evs_tools import process
from evs_tools.controller import Controller
from experiments.sites_rig import Sites
from tests.queries.rig import frame, nanoseconds

HEAD = """
CREATE SOURCE TEMP (celsius FLOAT, sensor TEXT) FORMAT EVNT AT '10.1.1.3:9877' VIRTUAL;
CREATE STREAM out AT '239.1.1.1:1001';
"""
COUNT = """INSERT INTO out SELECT count(*) AS n, missing FROM TEMP
    GROUP BY TUMBLE(10 SECONDS) ACROSS SWITCHES WITH (wait = 2 SECONDS)"""
MEAN = "INSERT INTO out MONITOR avg(celsius) > 30 FROM TEMP PARTITION BY sensor"


@contextmanager
def _stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


class Net:
    def __init__(self, stack, ovs):
        self.controller = stack.enter_context(Controller())
        self.api = self.controller.api
        self.sites = {dpid: stack.enter_context(Sites(ovs, [dpid])) for dpid in (1, 2, 3)}
        self.now, self._got = 0, []
        self.advance(0)
        for sites in self.sites.values():
            sites.connect(self.controller)

    def put(self, text, **options):
        return self.api.call("PUT", "/queries/q", content=HEAD + text, params=options)["warnings"]

    def start(self, text, **options):
        assert self.put(text, **options) == []
        self.advance(100)

    def status(self):
        return self.api.get("/queries/q")

    def states(self):
        return {each["dpid"]: each["state"] for each in self.status()["switches"]}

    def advance(self, seconds, dpids=(1, 2, 3)):
        self.now += seconds
        for dpid in dpids:
            self.sites[dpid].replay(nanoseconds(self.now), {})

    def send(self, dpid, *events):
        packets = [frame(f"TEMP,{event}") for event in events]
        self.sites[dpid].replay(nanoseconds(self.now), {dpid: packets})

    def take(self, n, *names):
        """Waits for exactly `n` derived events."""

        def has_them():
            sent = (each for sites in self.sites.values() for _, each in sites.sent())
            self._got += [json.loads(each[42:]) for each in sent if each[12:14] == b"\x08\0"]
            return len(self._got) >= n

        process.wait_for(has_them, "the results")
        got, self._got = self._got, []
        assert len(got) == n
        return [tuple(each[name] for name in names) for each in got] if names else got

    def wait_for_sites(self, n):
        process.wait_for(lambda: self.status()["statements"][0]["sites"] == n, f"{n} sites")

    def wait_for_watch(self):
        process.wait_for(lambda: self.status()["statements"][0]["messages"] >= 6, "the first poll")

    def wait_for_missing(self, dpids):
        """The status follows the result."""
        process.wait_for(lambda: self.status()["statements"][0]["missing"] == dpids, "the status")

    def evs(self, *args):
        return process.run(sys.executable, "-m", "evs_tools", *args, "--url", self.controller.url)

    def frozen(self, dpid):
        return _stopped(self.sites[dpid].switch.pid)

    def frozen_controller(self):
        return _stopped(self.controller.pid)

    @contextmanager
    def disconnected(self, dpid):
        """The switch keeps its flows, as it does when its link to the controller fails."""
        switch = self.sites[dpid].switch
        switch.vsctl("set", "Controller", f"s{dpid}", 'target="unix:nowhere"')
        process.wait_for(lambda: dpid not in self.api.get("/stats/switches"), "it to disconnect")
        try:
            yield
        finally:
            self.sites[dpid].connect(self.controller)

    def restart_switch(self, dpid):
        """Kills a switch, which comes back with nothing, and on the same clock."""
        self.sites[dpid].restart()
        self.advance(0, [dpid])

    @contextmanager
    def without_controller(self):
        self.controller.stop(kill=True)
        try:
            yield
        finally:
            self.controller.start()
            for dpid in self.sites:
                self.controller.wait_for_switch(dpid)
