"""Messages that geometric monitoring saves, and whether it misses a crossing."""

import json
import statistics
import time
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evs_tools import frames, process
from evs_tools.build import Build, build
from evs_tools.controller import Controller
from evs_tools.errors import EvsError
from experiments.framework import Figure, Result, Run, Sample, experiment
from experiments.rig.data import data_files
from experiments.sites_rig import LISTENER, Sites
from experiments.sites_wire import Line, Wires
from ryu_app.network.coordinator import Coordinator
from ryu_app.network.spans import Threshold
from ryu_app.queries import flows, linker
from ryu_app.queries.compiler import compile_module

Readings = NDArray[np.float64]  # A row for each step, and a column for each site.

STEP = 5 * 10**9  # Nanoseconds between readings.
# Thresholds, in eighths of the span that holds 98% of the values. Those INSIDE are crossed.
PLACES, INSIDE = range(-2, 11), range(1, 8)
N_SITES = 26
HEAD = """
CREATE SOURCE TEMP (celsius FLOAT) FORMAT EVNT AT '10.0.0.2:9877' VIRTUAL;
CREATE STREAM alerts AT '239.1.1.1:9878';
"""
_PAYLOAD_AT = 42


class Outcome(NamedTuple):
    crossings: int
    missed: int  # Steps at which the side changed, and no alert said so.
    false: int
    n_from_switches: int
    n_messages: int


def read_motes() -> Readings:
    rows = np.loadtxt(data_files("sensors/motes.csv")[0], delimiter=",", skiprows=1)
    return np.array([rows[rows[:, 1] == mote, 4] for mote in (1, 2, 3, 4)]).T


def generate(motes: Readings, n_sites: int, seed: int) -> Readings:
    """Returns sites that each follow a blend of an outdoor and an indoor mote, up to 5 minutes out
    of step. Each adds the wander (0.08) and jitter (0.007) by which neighbouring motes differ."""
    rng, n = np.random.default_rng(seed), len(motes)
    padded = np.pad(motes[:, [1, 3]], ((2, 2), (0, 0)), "edge")
    trends = np.array([np.convolve(each, np.ones(5) / 5, "valid") for each in padded.T])
    blends = np.clip(rng.normal(np.arange(n_sites) % 2, 0.25), 0, 1)
    steps = np.clip(np.arange(n)[:, None] + rng.integers(-60, 61, n_sites), 0, n - 1)
    wander = rng.normal(0, 0.08, (n, n_sites))
    for step in range(1, n):
        wander[step] = 0.994 * wander[step - 1] + (1 - 0.994**2) ** 0.5 * wander[step]
    celsius = (1 - blends) * trends[0][steps] + blends * trends[1][steps] + wander
    readings: Readings = np.round(celsius + rng.normal(0, 0.007, celsius.shape), 2)
    return readings


def central(readings: Readings, variance: bool) -> Readings:
    values: Readings = readings.var(axis=1) if variance else readings.mean(axis=1)
    return values


def thresholds_for(readings: Readings, places: Sequence[int] = PLACES) -> dict[Threshold, int]:
    """Returns each with its place. A variance has none at 0 or below."""
    return {
        Threshold(variance, round(float(level), 4) + 3e-5 / 7): place  # No value can equal that.
        for variance in (False, True)
        for low, high in [np.percentile(central(readings, variance), [1, 99])]
        for place in places
        if (level := low + (high - low) * place / 8) > 0 or not variance
    }


def _text(thresholds: Sequence[Threshold]) -> str:
    return HEAD + "".join(
        f"INSERT INTO alerts MONITOR {'var_pop' if variance else 'avg'}(celsius) > {level!r} "
        "FROM TEMP;"
        for variance, level in thresholds
    )


@cache
def _frame(celsius: float) -> bytes:
    return frames.udp(f"EVNT,TEMP,{celsius}".encode(), destination=9877)


def _install(sites: Sites, program: linker.Program) -> None:
    """Alerts go to each switch's receiver."""
    put = {"command": "object/put", "kind": linker.KIND, "name": linker.NAME}
    images = {dpid: program.image(dpid, lambda _: b"\x01\0\x5e\1\1\1") for dpid in sites.dpids}
    sites.control(dict.fromkeys(sites.dpids, put), images)
    table = [str(flow) for flow in flows.flows_of(program) if flow.action.startswith("query:")]
    table.append(f"priority=0,actions=output:{LISTENER}")
    for dpid in sites.dpids:
        sites.switch.ofctl("add-flows", f"s{dpid}", "-", input="\n".join(table))
    sites.control({dpid: {"command": "sync"} for dpid in sites.dpids[:1]})


def replay(ovs: Build, readings: Readings, thresholds: Sequence[Threshold]) -> list[Outcome]:
    """Gives each site a switch, and lets the coordinators finish between one step and the next."""
    module = compile_module("monitoring", _text(thresholds))
    said = np.zeros((len(thresholds), len(readings)), bool)  # The side, by the alerts.
    numbers = {(variance, level): n for n, (variance, level) in enumerate(thresholds)}
    with Sites(ovs, range(1, readings.shape[1] + 1)) as sites, Wires(sites) as wires:
        sites.replay(start := 1_800_000_000 * 10**9, {})
        _install(sites, linker.Program([module]))
        lines = [Line(wires, statement.name) for statement in module.statements]
        coordinators = list(map(Coordinator, thresholds, lines))
        for coordinator in coordinators:
            coordinator.watch(sites.dpids, sites.dpids)
        for step, row in enumerate(readings.tolist()):
            packets = {dpid: [_frame(x)] for dpid, x in zip(sites.dpids, row, strict=True)}
            sites.replay(start + step * STEP, packets)
            wires.read()
            before = [each.above for each in coordinators]
            for coordinator, line in zip(coordinators, lines, strict=True):
                coordinator.hear(line.receive())
                while coordinator.is_busy:
                    coordinator.step()
                    coordinator.hear(line.receive())
            if before != [each.above for each in coordinators]:
                sites.replay(start + step * STEP, {1: [bytes(60)]})
            for _, frame in sites.sent():
                if any(frame):
                    alert = json.loads(frame[_PAYLOAD_AT:])
                    number = numbers[alert["function"] == "var_pop", alert["threshold"]]
                    said[number, step:] = alert["above"]

    outcomes = []
    for (variance, level), sides, line in zip(thresholds, said, lines, strict=True):
        truth = central(readings, variance) > level
        crossed, alerted = np.diff(truth, prepend=False), np.diff(sides, prepend=False)
        wrong = sides != truth
        counts = (int(mask.sum()) for mask in (crossed, crossed & wrong, alerted & wrong))
        n_up, n_down = wires.n_received[line.name], wires.n_sent[line.name]
        outcomes.append(Outcome._make([*counts, n_up, n_up + n_down]))
    return outcomes


def time_alerts(ovs: Build, n_sites: int, n_crossings: int) -> list[float]:
    """Returns the seconds from a reading to its alert, under a real controller."""
    delays = []
    with Sites(ovs, range(1, n_sites + 1)) as sites, Controller() as controller:
        sites.connect(controller)
        controller.api.call("PUT", "/queries/delay", content=_text([Threshold(False, 30)]))
        for dpid in sites.dpids:
            sites.receive(dpid, _frame(29))
        process.wait_for(
            lambda: controller.api.get("/queries/delay")["statements"][0]["sites"] == n_sites,
            "every site to be watched",
        )
        for crossing in range(n_crossings):
            time.sleep(0.03)
            start = time.monotonic()
            sites.receive(1, _frame(29 if crossing % 2 else 29 + 2 * n_sites))
            while not any(b'"above"' in frame for _, frame in sites.sent()):
                if time.monotonic() > start + 5:
                    raise EvsError("a crossing gave no alert within 5 seconds")
                time.sleep(0.0002)
            delays.append(time.monotonic() - start)
    return delays


@experiment("Geometric monitoring")
def command(run: Run) -> Result:
    """Messages saved by network-wide thresholds, crossings missed, and the delay of an alert.

    Each of the four motes, and each of 26 sites generated from them, sends a reading every 5 s to a
    switch of its own. Thresholds are an eighth of the span of 98% of the values apart, and reach a
    quarter of it beyond each end. The seven inside are each approached and crossed, and have a
    median of their own. The coordinator finishes between readings, and its alerts are compared with
    a central calculation at every step. A saving is the readings divided by all OpenFlow messages
    between switches and coordinator, in both directions. The delay is timed apart, under the real
    controller and clock."""
    ovs, motes = build(), read_motes()
    samples: list[Sample] = []
    for round_, data in run.rounds(["4 motes", f"{N_SITES} sites"], quick=1, full=3):
        readings = motes if data == "4 motes" else generate(motes, N_SITES, round_)
        places = thresholds_for(readings)
        outcomes = replay(ovs, readings, list(places))
        for (threshold, place), outcome in zip(places.items(), outcomes, strict=True):
            samples.append(
                {
                    "round": round_,
                    "setup": data,
                    "function": "variance" if threshold.variance else "mean",
                    "case": f"{place}/8",
                    "inside": place in INSIDE,
                    "threshold": round(threshold.level, 4),
                    **outcome._asdict(),
                    "saving": readings.size / outcome.n_messages,
                }
            )

    summary: dict[str, Any] = {
        "crossings": sum(each["crossings"] for each in samples),
        "missed_crossings": sum(each["missed"] for each in samples),
        "false_alerts": sum(each["false"] for each in samples),
    }
    figures = []
    for function in ("mean", "variance"):
        own = [each for each in samples if each["function"] == function]
        savings = [each["saving"] for each in own]
        summary[f"{function}_saving"] = statistics.median(savings)
        inside = [each["saving"] for each in own if each["inside"]]
        summary[f"{function}_saving_inside"] = statistics.median(inside)
        title, where = f"Messages saved on the {function}", {"function": function}
        figures.append(Figure(title, "saving", "times", where=where, log_y=True))
    for n_sites in (4, N_SITES):
        delays = time_alerts(ovs, n_sites, 20)
        summary[f"delay_ms_{n_sites}_sites"] = statistics.median(delays) * 1000
    wrong = [key for key in ("missed_crossings", "false_alerts") if summary[key]]
    failures = [f"{key} is {summary[key]}" for key in wrong]
    return Result(samples, figures, summary, "dummy ports", failures=failures)
