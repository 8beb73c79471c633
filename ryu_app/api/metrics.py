"""Prometheus metrics."""

import time
from collections.abc import Iterator

from fastapi import APIRouter, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    REGISTRY,
    CollectorRegistry,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ryu_app.api.common import TheController
from ryu_app.errors import ControllerError
from ryu_app.state import report
from ryu_app.state.controller import Controller

MAX_RULES = 1000  # Of each switch, this many event rules get series of their own.

router = APIRouter(tags=["EVS"])

disable_created_metrics()  # type: ignore[no-untyped-call]
_REQUESTS = Histogram(
    "evs_request_seconds",
    "Time to answer a REST request",
    ["route", "status"],
    buckets=(0.002, 0.01, 0.05, 0.25, 1, 10),
)
_SWITCH_GAUGES = {
    "evs_switch_connected": "1 if the switch is connected and holds its stored rules",
    "evs_switch_events": "1 if the switch can run event rules",
    "evs_rules": "Stored flows",
    "evs_rules_refused": "Stored entries that the switch would not take back",
    "evs_hosts_unresolved": "Hosts of redirects that do not answer",
}
_SWITCH_COUNTERS = {
    "evs_switch_connections": "Times that the switch connected",
    "evs_corrections": "Messages sent to restore stored entries",
}
_GATE_COUNTERS = {
    "passed": "Events that passed the gate",
    "dropped": "Events that the gate dropped",
    "absent": "Of the events dropped, those that lacked the attribute",
    "non_events": "Other packets, which passed unjudged",
    "untracked": "Events that the gate had no room to keep state for",
}


class Timing:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def timed_send(message: Message) -> None:
            await send(message)
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "none")
                _REQUESTS.labels(route, message["status"]).observe(time.perf_counter() - start)

        await self._app(scope, receive, timed_send)


class _Switches(Collector):
    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    def collect(self) -> Iterator[Metric]:
        yield from self._switches()
        yield from self._rules()

    def _switches(self) -> Iterator[Metric]:
        families: list[GaugeMetricFamily | CounterMetricFamily] = [
            *(GaugeMetricFamily(*item, labels=["dpid"]) for item in _SWITCH_GAUGES.items()),
            *(CounterMetricFamily(*item, labels=["dpid"]) for item in _SWITCH_COUNTERS.items()),
        ]
        for switch in self._controller.switches():
            facts = report.describe_switch(switch)
            silent = sum(host["state"] != "resolved" for host in facts["neighbors"])
            row = [facts["connected"], bool(facts["events"]), facts["rules"], len(switch.refused)]
            row += [silent, switch.connections, switch.corrections]
            for family, value in zip(families, row, strict=True):
                family.add_metric([str(switch.dpid)], value)
        yield from families

    def _rules(self) -> Iterator[Metric]:
        names = ["dpid", "rule", "e_type"]
        totals = {
            unit: CounterMetricFamily(f"evs_rule_{unit}", f"Matched {unit}", labels=names)
            for unit in ("packets", "bytes")
        }
        counts = {
            key: CounterMetricFamily(f"evs_gate_{key}", text, labels=[*names, "position", "gate"])
            for key, text in _GATE_COUNTERS.items()
        }
        for switch in self._controller.connected():
            try:
                rules = report.describe_rules(switch, MAX_RULES, types=0, events_only=True)
            except ControllerError:  # It has just gone, as the next scrape will show.
                continue
            for rule in rules:
                labels = [str(switch.dpid), rule["id"], rule["rule"]["match"].get("e_type", "")]
                for unit, family in totals.items():
                    family.add_metric(labels, rule[unit] or 0)
                for position, gate in enumerate(rule["gates"]):
                    for key in counts.keys() & gate.keys():
                        counts[key].add_metric([*labels, str(position), gate["gate"]], gate[key])
        yield from totals.values()
        yield from counts.values()


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def scrape_metrics(controller: TheController) -> Response:
    registry = CollectorRegistry()
    registry.register(_Switches(controller))
    text = generate_latest(REGISTRY) + generate_latest(registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
