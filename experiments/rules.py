"""How fast rules go in, against Ryu's ofctl_rest."""

import http.client
import itertools
import json
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from evs_tools import process
from evs_tools.build import build
from evs_tools.controller import Controller, point_at
from evs_tools.errors import EvsError
from evs_tools.switch import DUMMY, Switch
from experiments import _ryu
from experiments.framework import Figure, Result, Run, Sample, estimate, experiment, ratio, select

_SINGLES = 300
_CASES = [
    ("Ryu", "plain", 10_000),
    ("EVS", "plain", 10_000),
    ("EVS", "plain", 100_000),
    ("EVS", "event", 10_000),
    ("EVS", "event", 100_000),
    ("EVS", "plain", 1),
    ("EVS", "event", 1),
]


def _rule(kind: str, n: int) -> dict[str, Any]:
    match: dict[str, Any] = {"dl_type": 2048, "nw_proto": 17, "tp_dst": 9877}
    actions: list[dict[str, Any]] = [{"type": "OUTPUT", "port": 1 + n % 8}]
    if kind == "event":
        match["e_type"] = f"SENSOR{n}"
        actions.insert(0, {"type": "SET_MOV_MAX" if n % 2 else "SET_MAX", "value": n / 4})
    else:
        match["nw_dst"] = f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}"
    return {"dpid": 1, "priority": 100, "match": match, "actions": actions}


class _Api:
    """One kept-alive connection, through a client that adds little time of its own."""

    def __init__(self, url: str) -> None:
        self._http = http.client.HTTPConnection(url.partition("//")[2], timeout=300)

    def call(self, path: str, body: bytes | None = None) -> Any:
        self._http.request("POST" if body else "GET", path, body)
        reply = self._http.getresponse()
        text = reply.read()
        if reply.status != 200:
            raise EvsError(f"{path}: {reply.status} {text.decode()}")
        return text and json.loads(text)

    def close(self) -> None:
        self._http.close()


@contextmanager
def _started(setup: str) -> Iterator[tuple[Switch, _Api]]:
    with ExitStack() as stack:
        switch = stack.enter_context(Switch(build(), args=DUMMY))
        switch.add_bridge("br0", f"other_config:datapath-id={1:016x}")
        if setup == "Ryu":
            ryu = stack.enter_context(_ryu.ofctl_rest())
            url, target = ryu.api.url, ryu.target
        else:
            ours = stack.enter_context(Controller("--no-default-flow"))
            url, target = ours.url, ours.target
        point_at(switch, "br0", target)
        api = stack.enter_context(closing(_Api(url)))
        process.wait_for(lambda: api.call("/stats/switches"), "the switch to connect")
        yield switch, api


def _measure(setup: str, kind: str, count: int) -> tuple[Sample, bool]:
    """Returns the figures, and whether the switch then holds every rule."""
    rules = [_rule(kind, n) for n in range(_SINGLES if count == 1 else count)]
    one_by_one = setup == "Ryu" or count == 1
    bodies = [json.dumps(each).encode() for each in (rules if one_by_one else [rules])]
    with _started(setup) as (switch, api):
        times = [time.perf_counter()]
        for body in bodies:
            api.call("/stats/flowentry/add", body)
            times.append(time.perf_counter())
        if setup == "Ryu":  # It answers before the switch has read the rule.
            api.call("/stats/desc/1")
            times.append(time.perf_counter())
        held = f"flow_count={len(rules)}\n" in switch.ofctl("dump-aggregate", "br0")
    if count > 1:
        return {"seconds": times[-1] - times[0]}, held
    each = [1000 * (end - start) for start, end in itertools.pairwise(times)]
    return {
        "median_ms": statistics.median(each),
        "p99_ms": sorted(each)[len(each) * 99 // 100],
    }, held


@experiment("Installing rules")
def command(run: Run) -> Result:
    """Time from a POST until its rules are live, against Ryu 4.34's ofctl_rest.

    Each measurement has a new patched switch on the dummy datapath and a new controller. EVS
    answers once the rules are on disk and live. Ryu has no batches, so it gets one POST a rule on
    a kept-alive connection, and then one query that waits for the switch. Plain rules differ in
    their address; event rules in their type and their gate's threshold."""
    _ryu.install()
    samples: list[Sample] = []
    failures = []
    for round_, (setup, kind, count) in run.rounds(_CASES, quick=1, full=5):
        figures, held = _measure(setup, kind, count)
        case = f"{count:,} {kind}"
        samples.append({"round": round_, "setup": setup, "case": case, **figures})
        if not held:
            failures.append(f"{setup}, {case}: the switch does not hold every rule")

    def of(case: str, setup: str = "EVS") -> dict[str, str]:
        return {"setup": setup, "case": case}

    summary = {
        "speedup_over_ryu": ratio(samples, "seconds", of("10,000 plain", "Ryu"), of("10,000 plain"))
    }
    for kind in ("plain", "event"):
        single = select(samples, **of(f"1 {kind}"))
        summary[f"one_{kind}_rule_ms"] = estimate(sample["median_ms"] for sample in single)
        summary[f"{kind}_100k_to_10k"] = ratio(
            samples, "seconds", of(f"100,000 {kind}"), of(f"10,000 {kind}")
        )
    figures_ = [
        Figure("Time to install rules", "seconds", "s", x_label="rules", log_y=True),
        Figure("One rule, median", "median_ms", "ms", x_label="rules"),
        Figure("One rule, 99th percentile", "p99_ms", "ms", x_label="rules"),
    ]
    return Result(samples, figures_, summary, failures=failures)
