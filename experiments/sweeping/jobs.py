"""What users do with each feature. A job measures its steps, and checks that they did the work."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from evs_tools.build import build
from evs_tools.controller import Controller
from evs_tools.switch import DUMMY, Switch
from experiments.sweeping import inputs
from experiments.sweeping.meter import Meter


class Job(NamedTuple):
    """`usual` is its usual size, in `unit`s, or 0 if it has none."""

    run: Callable[[Meter], None]
    usual: int = 0
    unit: str = ""


@contextmanager
def _switch(meter: Meter) -> Iterator[Switch]:
    with Switch(build(), args=DUMMY) as switch:
        switch.add_bridge("br0", f"other_config:datapath-id={1:016x}")
        switch.add_port("br0", "p1", 1, "type=dummy")
        switch.appctl("netdev-dummy/ip4addr", "p1", f"{inputs.CONSUMER}/24")  # It answers ARP.
        meter.servers, meter.env = lambda: [switch.pid], switch.env
        yield switch


@contextmanager
def _network(meter: Meter) -> Iterator[tuple[Switch, Controller]]:
    with _switch(meter) as switch, Controller("--no-default-flow") as controller:
        controller.attach(switch)
        meter.servers = lambda: [switch.pid, controller.pid]
        meter.env = os.environ | {"EVS_URL": controller.url}
        yield switch, controller


def _count_flows(switch: Switch) -> int:
    return int(switch.ofctl("dump-aggregate", "br0").rpartition("=")[2])


def _restart(meter: Meter, stored: str, switch: Switch, controller: Controller) -> None:
    """Measures the controller's start, until it has refilled a switch that lost everything."""
    controller.stop()
    switch.vsctl("del-controller", "br0")
    switch.restart(kill=True)
    with meter.step(f"controller start, {stored}", running=[switch.pid]):
        controller.start()
        controller.attach(switch)


def start_up(meter: Meter) -> None:
    meter.evs("evs --help", "--help")
    meter.evs("evs build, cached", "build")
    small = meter.file("small.sql", inputs.PIPELINE)
    meter.evs("evs query explain, 4 statements", "query", "explain", small)
    capture = meter.file("one.pcap", inputs.native_capture(meter.rng, 1))
    meter.evs("evs replay, 1 event", "replay", small, capture)
    meter.evs("evs scan, 1 packet", "scan", "--patterns", meter.file("list", "EVNT"), capture)
    with _network(meter) as (switch, controller):
        meter.evs("evs health", "health")
        _restart(meter, "empty", switch, controller)


def flows(meter: Meter) -> None:
    file = meter.file("flows", inputs.flows(meter.rng, meter.size))
    with _switch(meter) as switch:
        ofctl, appctl = map(switch.build.program, ("ovs-ofctl", "ovs-appctl"))
        meter.command("ovs-ofctl add-flows", ofctl, "--bundle", "add-flows", "br0", file)
        dump = meter.command("ovs-ofctl dump-flows", ofctl, "dump-flows", "br0")
        meter.expect("flows", dump.count("e_type="), meter.size)
        meter.command("ovs-appctl evs/show", appctl, "evs/show", "br0")
        meter.command("ovs-ofctl del-flows", ofctl, "del-flows", "br0")
        meter.expect("flows", _count_flows(switch), 0)


def rest(meter: Meter) -> None:
    *rules, last = inputs.rules(meter.rng, meter.size + 1)
    body = json.dumps(rules).encode()
    with _network(meter) as (switch, controller):
        with meter.step("POST a batch"):
            controller.api.call("POST", "/stats/flowentry/add", content=body)
        with meter.step("POST one more rule"):
            controller.api.post("/stats/flowentry/add", last)
        with meter.step("GET /stats/flow"):
            reply = controller.api.send("GET", "/stats/flow/1")
        meter.expect("flows", len(reply.json()["1"]), meter.size + 1)
        with meter.step("GET /metrics"):
            controller.api.send("GET", "/metrics")
        _restart(meter, "rules", switch, controller)
        meter.expect("flows", _count_flows(switch), meter.size + 1)
        with meter.step("DELETE all flows"):
            controller.api.delete("/stats/flowentry/clear/1")
        meter.expect("flows", _count_flows(switch), 0)


def rules(meter: Meter) -> None:
    # As scripts for Ryu write them: with single quotes and hexadecimal.
    text = repr(inputs.rules(meter.rng, meter.size)).replace(": 2048,", ": 0x0800,")
    file = meter.file("rules.json", text)
    with _network(meter) as (switch, _):
        meter.evs("evs rules add", "rules", "add", file)
        meter.expect("lines", meter.evs("evs rules list", "rules", "list").count("->"), meter.size)
        meter.evs("evs rules delete", "rules", "delete", "--file", file)
        meter.expect("flows", _count_flows(switch), 0)


def queries(meter: Meter) -> None:
    text = inputs.subscriptions(meter.rng, meter.size)
    file = meter.file("subscriptions.sql", text)
    meter.evs("evs query explain", "query", "explain", file)
    with _network(meter) as (switch, controller):
        meter.evs("evs query apply", "query", "apply", file)
        meter.file(file.name, text + "\nDROP FROM TEMP WHERE celsius < -273;")
        meter.evs("evs query apply, one edit", "query", "apply", file)
        shown = meter.evs("evs query show", "query", "show", "subscriptions")
        meter.expect("statements", shown.count("INSERT"), meter.size)
        _restart(meter, "queries", switch, controller)
        live = [each["live"] for each in controller.api.get("/queries/subscriptions")["switches"]]
        meter.expect("switches run it", sum(live), 1)


def lists(meter: Meter) -> None:
    file = meter.file("block.sql", inputs.block_list(meter.rng, meter.size))
    with _network(meter):
        meter.evs("evs query apply, IN lists", "query", "apply", file)


def patterns(meter: Meter) -> None:
    file = meter.file("list", inputs.pattern_list(meter.rng, meter.size))
    with _network(meter) as (switch, controller):
        meter.evs("evs patterns load, a list", "patterns", "load", "list", file)
        _restart(meter, "patterns", switch, controller)
        held = controller.api.get("/switches/1/patterns/list/hits")["signatures"]
        meter.expect("signatures", held, meter.size)


def ids(meter: Meter) -> None:
    file = meter.file("ids.rules", inputs.ids_rules(meter.rng, meter.size))
    capture = meter.file("few.pcap", inputs.native_capture(meter.rng, 100))
    for name in "new IDS rules", "the same rules again":
        meter.evs(f"evs scan, {name}", "scan", "--patterns", file, capture)
    with _network(meter):
        report = meter.evs("evs patterns load, IDS rules", "patterns", "load", "--json", "i", file)
        meter.expect("signatures", json.loads(report)["signatures"], meter.size)


def scan(meter: Meter) -> None:
    text = inputs.pattern_list(meter.rng, 1000)
    capture = meter.file("text.pcap", inputs.text_capture(meter.rng, meter.size, text.split()))
    hits = meter.evs("evs scan, a capture", "scan", "--patterns", meter.file("list", text), capture)
    meter.expect("hits", hits.count("\n"), 0.09 * meter.size, 0.11 * meter.size)


def replay(meter: Meter) -> None:
    file = meter.file("pipeline.sql", inputs.PIPELINE)
    for name, make in ("native", inputs.native_capture), ("StatsD", inputs.statsd_capture):
        capture = meter.file("events.pcap", make(meter.rng, meter.size))
        output = meter.evs(f"evs replay, {name}", "replay", file, capture)
        meter.expect("events", output.count("\n"), meter.size / 2, meter.size)


def events(meter: Meter) -> None:
    file = meter.file("readings.csv", inputs.readings(meter.rng, meter.size))
    meter.expect("events", meter.evs("evs events", "events", file).count("\n"), meter.size)


JOBS = {
    "start-up": Job(start_up),
    "flows": Job(flows, 5000, "flows"),
    "rest": Job(rest, 5000, "rules"),
    "rules": Job(rules, 2000, "rules"),
    "queries": Job(queries, 1000, "subscriptions"),
    "lists": Job(lists, 20_000, "values"),
    "patterns": Job(patterns, 10_000, "patterns"),
    "ids": Job(ids, 3000, "rules"),
    "scan": Job(scan, 100_000, "packets"),
    "replay": Job(replay, 100_000, "events"),
    "events": Job(events, 100_000, "rows"),
}
