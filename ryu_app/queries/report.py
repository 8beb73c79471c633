"""What a file of queries becomes, and what it has done."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ryu_app.errors import NotFound, Refused, Unavailable, unknown
from ryu_app.queries import flows, linker
from ryu_app.queries.compiler import Module
from ryu_app.queries.linker import Program
from ryu_app.queries.service import Query
from ryu_app.queries.statements import Statement
from ryu_app.state.switch import Switch

_END = 2**63  # A cursor past every datagram.

Counts = Mapping[str, Mapping[str, Mapping[str, int]]]  # By kind of part, then by its name.


def _describe(statement: Statement) -> dict[str, Any]:
    return {
        "line": statement.at.line,
        "action": statement.action.name,
        "operator": statement.operator,
        "sources": [part.source.name for part in reversed(statement.parts)],
        "streams": [stream.name for stream in statement.streams],
        "consumes": statement.consumes,
    }


def explain(module: Module) -> dict[str, Any]:
    program = Program([module])
    return {
        "flows": [str(flow) for flow in flows.flows_of(program)],
        "program_bytes": len(program.image(0, lambda _: bytes(6))),
        "statements": [_describe(statement) for statement in module.statements],
    }


def _ask(switch: Switch, command: str, **arguments: Any) -> dict[str, Any] | None:
    try:
        return switch.control(command, kind=linker.KIND, name=linker.NAME, **arguments)
    except (NotFound, Refused, Unavailable):
        return None


def counts(switch: Switch) -> Counts | None:
    """Returns the counters of a switch's program, or None if it is away or has none."""
    if not (live := _ask(switch, "object/show", limit=2**31)):
        return None
    kinds = ("listeners", "targets", "statements")
    return {kind: {each.pop("name"): each for each in live[kind]} for kind in kinds}


def status(query: Query, switches: Sequence[Switch]) -> dict[str, Any]:
    """Returns a query with its counters, summed over the switches that run it."""
    reports = {switch.dpid: counts(switch) for switch in switches if query.applies_to(switch)}
    totals: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for report in filter(None, reports.values()):
        for kind, parts in report.items():
            for name, counters in parts.items():
                totals[kind, name].update(counters)

    module = query.module
    return {
        **summary(query),
        "text": query.text,
        "switches": [{"dpid": dpid, "live": bool(report)} for dpid, report in reports.items()],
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
            _describe(statement) | totals["statements", statement.name]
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
    places = [(s, address) for s in switches if query.applies_to(s) for address in addresses]
    cursors = list(cursor) if len(cursor) == len(places) else [_END] * len(places)
    datagrams, missed = [], 0
    for index, (switch, address) in enumerate(places):
        if answer := _ask(switch, "object/ask", question=f"watch {address} {cursors[index]}"):
            cursors[index] = answer["next"]
            missed += answer["missed"]
            for each in answer["datagrams"]:
                payload = each["payload"].encode("latin-1").decode(errors="backslashreplace")
                datagrams.append(
                    each | {"dpid": switch.dpid, "to": str(address), "payload": payload}
                )
    datagrams.sort(key=lambda each: each["time"])
    return {"datagrams": datagrams, "missed": missed, "cursor": ".".join(map(str, cursors))}
