"""Messages that geometric monitoring saves, and whether it misses a crossing."""

import json
import statistics
import time
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evs_tools import frames, process
from evs_tools.build import Build, build
from evs_tools.controller import Controller
from evs_tools.errors import EvsError
from experiments.framework import Figure, Result, Run, Sample, experiment
from experiments.matching.inputs import data_files
from experiments.sites_rig import LISTENER, Sites
from ryu_app.network import signals
from ryu_app.network.zones import Coordinator, Threshold
from ryu_app.queries import flows, linker
from ryu_app.queries.compiler import compile_module

Readings = NDArray[np.float64]  # A row for each step, and a column for each site.

STEP = 5 * 10**9  # Nanoseconds between readings.
N_THRESHOLDS = 7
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
    n_reports: int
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


def thresholds_for(readings: Readings) -> list[Threshold]:
    """Spreads them evenly inside the range of 98% of the values, so that each is crossed."""
    return [
        Threshold(variance, round(float(level), 4) + 3e-5 / 7)  # No value can equal that.
        for variance in (False, True)
        for low, high in [np.percentile(central(readings, variance), [1, 99])]
        for level in np.linspace(low, high, N_THRESHOLDS + 2)[1:-1]
    ]


def _text(thresholds: Sequence[Threshold]) -> str:
    return HEAD + "".join(
        f"INSERT INTO alerts MONITOR {'var_pop' if variance else 'avg'}(celsius) > {level!r} "
        "FROM TEMP;"
        for variance, level in thresholds
    )


@cache
def _frame(celsius: float) -> bytes:
    return frames.udp(f"EVNT,TEMP,{celsius}".encode(), destination=9877)


def _ask(sites: Sites, name: str, questions: Mapping[int, str]) -> dict[int, Any]:
    ask = {"command": "object/ask", "kind": linker.KIND, "name": linker.NAME}
    return sites.control(
        {dpid: ask | {"question": f"statement {name} {text}"} for dpid, text in questions.items()}
    )


def _install(sites: Sites, program: linker.Program) -> None:
    """Notes and alerts go to each switch's receiver."""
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
    with Sites(ovs, range(1, readings.shape[1] + 1)) as sites:
        sites.replay(start := 1_800_000_000 * 10**9, {})
        _install(sites, linker.Program([module]))
        coordinators = {
            statement.name: Coordinator(threshold, partial(_ask, sites, statement.name))
            for statement, threshold in zip(module.statements, thresholds, strict=True)
        }
        for coordinator in coordinators.values():
            coordinator.watch(sites.dpids)
        for step, row in enumerate(readings.tolist()):
            packets = {dpid: [_frame(x)] for dpid, x in zip(sites.dpids, row, strict=True)}
            sites.replay(start + step * STEP, packets)
            for dpid, frame in sites.sent():
                name, note = signals.read_note(frame)
                coordinators[name].hear(dpid, note)
            before = [each.above for each in coordinators.values()]
            for coordinator in coordinators.values():
                while coordinator.is_busy:
                    coordinator.step()
            if before != [each.above for each in coordinators.values()]:
                sites.replay(start + step * STEP, {1: [bytes(60)]})
            for _, frame in sites.sent():
                if any(frame):
                    alert = json.loads(frame[_PAYLOAD_AT:])
                    number = numbers[alert["function"] == "var_pop", alert["threshold"]]
                    said[number, step:] = alert["above"]

    outcomes = []
    for (variance, level), sides, each in zip(thresholds, said, coordinators.values(), strict=True):
        truth = central(readings, variance) > level
        crossed, alerted = np.diff(truth, prepend=False), np.diff(sides, prepend=False)
        wrong = sides != truth
        counts = (int(mask.sum()) for mask in (crossed, crossed & wrong, alerted & wrong))
        outcomes.append(Outcome._make([*counts, each.n_reports, each.n_messages]))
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
    switch of its own. Seven thresholds for the mean and seven for the variance divide the range of
    the values evenly, so every one is approached and crossed. The coordinator finishes between
    readings, and its alerts are compared with a central calculation at every step. A saving is the
    readings divided by all messages between switches and coordinator, in both directions and with
    acknowledgements; a saving in reports counts only those that carry readings. The delay is timed
    apart, under the real controller and clock."""
    ovs, motes = build(), read_motes()
    samples: list[Sample] = []
    for round_, data in run.rounds(["4 motes", f"{N_SITES} sites"], quick=1, full=3):
        readings = motes if data == "4 motes" else generate(motes, N_SITES, round_)
        thresholds = thresholds_for(readings)
        outcomes = replay(ovs, readings, thresholds)
        for number, (threshold, outcome) in enumerate(zip(thresholds, outcomes, strict=True)):
            samples.append(
                {
                    "round": round_,
                    "setup": data,
                    "function": "variance" if threshold.variance else "mean",
                    "case": f"{number % N_THRESHOLDS + 1}/{N_THRESHOLDS + 1}",
                    "threshold": round(threshold.level, 4),
                    **outcome._asdict(),
                    "saving": readings.size / outcome.n_messages,
                    "report_saving": readings.size / outcome.n_reports,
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
        for key in ("saving", "report_saving"):
            summary[f"{function}_{key}"] = statistics.median(each[key] for each in own)
        title, where = f"Messages saved on the {function}", {"function": function}
        figures.append(Figure(title, "saving", "times", where=where, log_y=True))
    for n_sites in (4, N_SITES):
        delays = time_alerts(ovs, n_sites, 20)
        summary[f"delay_ms_{n_sites}_sites"] = statistics.median(delays) * 1000
    wrong = [key for key in ("missed_crossings", "false_alerts") if summary[key]]
    failures = [f"{key} is {summary[key]}" for key in wrong]
    return Result(samples, figures, summary, "dummy ports", failures=failures)
