"""A dummy switch under a controller, and shorthands for rules."""

import json
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from evs_tools import frames, process
from evs_tools.controller import Controller
from evs_tools.switch import DUMMY, Switch

DPID = 0xF00D_0000_0000_0001  # Too large for SQLite's integers, and for a double.
UDP = {"dl_type": 0x0800, "nw_proto": 17}
EVS = (sys.executable, "-m", "evs_tools")
DEFAULT = "priority=0 actions=NORMAL"


def out(port):
    return {"type": "OUTPUT", "port": port}


def rule(match=None, actions=(), **more):
    return {"dpid": DPID, "priority": 5, "match": match or {}, "actions": list(actions), **more}


def udp_rule(port, actions=(), **more):
    return rule(UDP | {"tp_dst": port}, actions, **more)


def evs(*args, **options):
    return process.run(*EVS, *args, **options)


def send_events(switch, events):
    """Injects events, such as "TEMP,80", at port 1."""
    packets = (frames.udp(f"EVNT,{event}".encode()).hex() for event in events)
    switch.appctl("netdev-dummy/receive", "p1", *packets)


def reset(api, dpid):
    """Leaves a switch with only the default flow."""
    for query in api.get("/queries"):
        api.delete(f"/queries/{query['name']}")
    api.post("/stats/groupentry/delete", {"dpid": dpid, "group_id": "ALL"})
    api.post("/stats/meterentry/delete", {"dpid": dpid, "meter_id": "ALL"})
    api.delete(f"/stats/flowentry/clear/{dpid}")
    for report in api.get(f"/switches/{dpid}/patterns"):
        api.delete(f"/switches/{dpid}/patterns/{report['name']}")


@dataclass
class Rig:
    switch: Switch
    controller: Controller

    @property
    def api(self):
        return self.controller.api

    def add(self, body, command="add"):
        return self.api.post(f"/stats/flowentry/{command}", body)

    def stats(self):
        return [flow for flow in self.api.get(f"/stats/flow/{DPID}")[str(DPID)] if flow["priority"]]

    def rules(self):
        return [each for each in self.api.get(f"/switches/{DPID}/rules") if each["owner"] == "api"]

    def dump(self):
        """Returns the flows, as the switch's own tool prints them."""
        text = self.switch.ofctl("-OOpenFlow13", "--no-stats", "dump-flows", "br0")
        return sorted(line.strip() for line in text.splitlines())

    def metric(self, name):
        lines = self.api.send("GET", "/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name + "{"))

    def reset(self):
        reset(self.api, DPID)

    def restart_controller(self, *args):
        self.controller.stop(kill=True)
        self.start_controller(*args)

    def start_controller(self, *args):
        self.controller.start(*args)
        self.controller.wait_for_switch(DPID)

    def stop_switch(self):
        self.switch.stop(kill=True)
        process.wait_for(lambda: not self.api.get("/stats/switches"), "the switch to be missed")

    def start_switch(self):
        self.switch.start()
        self.controller.wait_for_switch(DPID)

    def evs(self, *args, **options):
        return evs(*args, "--url", self.controller.url, **options)

    def evs_json(self, *args, **options):
        return json.loads(self.evs(*args, "--json", **options))


@contextmanager
def dummy_switch(build):
    with Switch(build, args=DUMMY) as switch:
        switch.add_bridge("br0", f"other_config:datapath-id={DPID:016x}")
        for number in (1, 2, 3):
            switch.add_port("br0", f"p{number}", number, "type=dummy")
        yield switch


def shared(make, build, *args):
    """Returns two fixtures: what `make` sets up, once for a module, and the same after a reset.

    `build` names a fixture. Tests use the second; the first only has to be in their module."""

    @pytest.fixture(scope="module", name=f"_{make.__name__}_{build}")
    def lasting(request):
        with make(request.getfixturevalue(build), *args) as made:
            yield made

    def fresh(request):
        made = request.getfixturevalue(f"_{make.__name__}_{build}")
        made.reset()
        return made

    return lasting, pytest.fixture(fresh)


@contextmanager
def make_rig(build, *args):
    with dummy_switch(build) as switch, Controller(*args) as controller:
        controller.attach(switch)
        yield Rig(switch, controller)
        assert "Traceback" not in controller.log(), controller.log()
