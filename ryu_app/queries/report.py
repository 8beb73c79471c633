"""What a stored file of queries has done."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ryu_app.errors import NotFound, unknown
from ryu_app.network import asking
from ryu_app.queries import catalog, plan, split_keys
from ryu_app.queries.catalog import Query
from ryu_app.queries.compiler import Module
from ryu_app.state.store import Store
from ryu_app.state.switch import Switch

_END = 2**63  # A cursor past every datagram.
_PATIENCE = 3.0  # Seconds.

Counts = Mapping[str, Mapping[str, Mapping[str, int]]]  # By kind of part, then by its name.


def _counts(switches: Iterable[Switch]) -> dict[int, Counts]:
    """Returns the counters of the program of each switch that has one, and answers."""
    show = [asking.command("object/show", limit=2**31)]
    kinds = ("listeners", "targets", "statements")
    return {
        dpid: {kind: {each.pop("name"): each for each in live[kind]} for kind in kinds}
        for dpid, live in asking.ask_all(dict.fromkeys(switches, show), _PATIENCE).items()
    }


def _state(module: Module, switch: Switch, report: Counts | None) -> str:
    if not switch.session:
        return "disconnected"
    if not report:
        return "not installed" if asking.responsive(switch) else "not answering"
    held = {name for name in report["statements"] if name.startswith(f"{module.name}/")}
    return "installed" if held == {each.name for each in module.statements} else "out of date"


def status(query: Query, store: Store) -> dict[str, Any]:
    """Returns a query with its counters, summed over the switches that run it."""
    stored = catalog.of(store)
    switches, jobs = stored.members(query), stored.network.jobs
    reports = _counts(switches.values())
    totals: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for report in reports.values():
        for kind, parts in report.items():
            for name, counters in parts.items():
                totals[kind, name].update(counters)

    module = query.module
    states = {dpid: _state(module, switches[dpid], reports.get(dpid)) for dpid in sorted(switches)}
    split = split_keys.search(module, switches)
    return {
        **summary(query),
        "text": query.text,
        "warnings": [
            *(f"switch {d} is {state}" for d, state in states.items() if state != "installed"),
            *split_keys.warnings(split),
        ],
        "switches": [
            {"dpid": dpid, "live": state == "installed", "state": state}
            for dpid, state in states.items()
        ],
        "split_keys": split,
        "sources": [
            {"name": name, "address": str(s.address), **totals["listeners", str(s.address)]}
            for name, s in module.sources.items()
        ],
        "streams": [
            {"name": name, "address": str(address), **totals["targets", str(address)]}
            for name, stream in module.streams.items()
            for address in stream.addresses
        ],
        "statements": [
            plan.describe(statement)
            | totals["statements", statement.name]
            | (jobs[statement.name].status() if statement.name in jobs else {})
            for statement in module.statements
        ],
    }


def summary(query: Query) -> dict[str, Any]:
    return {
        "name": query.name,
        "observe": bool(query.observes),
        "placement": query.placement,
        "n_statements": len(query.module.statements),
    }


def watch(
    query: Query, name: str, switches: Sequence[Switch], cursor: Sequence[int]
) -> dict[str, Any]:
    """Returns the datagrams sent to a stream since `cursor`, which an earlier call returned."""
    if name not in query.module.streams:
        raise NotFound(str(unknown("stream", name, query.module.streams)))
    addresses = query.module.streams[name].addresses
    places = [(s, address) for s in switches for address in addresses]
    cursors = list(cursor) if len(cursor) == len(places) else [_END] * len(places)
    datagrams, missed = [], 0
    for index, (switch, address) in enumerate(places):
        ask = asking.command("object/ask", question=f"watch {address} {cursors[index]}")
        if answer := asking.ask_all({switch: [ask]}, _PATIENCE).get(switch.dpid):
            cursors[index] = answer["next"]
            missed += answer["missed"]
            for each in answer["datagrams"]:
                payload = each["payload"].encode("latin-1").decode(errors="backslashreplace")
                datagrams.append(
                    each | {"dpid": switch.dpid, "to": str(address), "payload": payload}
                )
    datagrams.sort(key=lambda each: each["time"])
    return {"datagrams": datagrams, "missed": missed, "cursor": ".".join(map(str, cursors))}
