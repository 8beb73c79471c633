"""Describes switches and their rules: the store's view, joined with the switch's counters."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.openflow import wire
from ryu_app.openflow.wire import Flow
from ryu_app.rules.compiler import Mod
from ryu_app.state import entries
from ryu_app.state.switch import Switch

_GATES_PER_REQUEST = 4000  # Their IDs have to fit in one message.


def problems(switch: Switch) -> list[str]:
    if not switch.session:
        waiting = sum(mod.owner != "default" for mod in list(switch.entries.values()))
        return [f"it is not connected, and has {waiting} stored rules"] if waiting else []
    causes = list(switch.refused.values())
    found = [f"it refused {causes.count(c)} stored rules: {c}" for c in dict.fromkeys(causes)]
    return (
        found
        + list(switch.faults.values())
        + switch.neighbors.complaints(list(switch.neighbors.hosts))
    )


def describe_switch(switch: Switch) -> dict[str, Any]:
    session = switch.session
    return {
        "dpid": switch.dpid,
        "connected": session is not None,
        "datapath": session and session.datapath,
        "events": session and not session.no_events,
        "no_events_because": session and session.no_events,
        "rules": sum(key[:1] == b"f" for key in list(switch.entries)),
        "neighbors": switch.neighbors.describe(),
        "problems": problems(switch),
    }


def describe_rules(
    switch: Switch, limit: int | None = None, types: int = 16, events_only: bool = False
) -> list[dict[str, Any]]:
    """Lists stored flows, by table and falling priority."""
    with switch.lock:
        stored = [
            (key, mod)
            for key, mod in switch.entries.items()
            if mod.type == ofp.OFPT_FLOW_MOD and (mod.events or not events_only)
        ]
        session = switch.session
    flows = {flow.key: flow for flow in session.flows()} if session and stored else {}
    with switch.lock:  # Changes need not wait for a long dump. Leave out those that they touched.
        stored = [
            (key, mod) for key, mod in stored if key in flows or switch.entries.get(key) is mod
        ]
    stored.sort(key=lambda item: (item[0][1], -int.from_bytes(item[0][2:4]), item[0]))
    stored = stored[:limit]
    ids = {key: _gate_ids(flows[key]) for key, mod in stored if mod.events and key in flows}
    gates = {
        gate["id"]: gate
        for chunk in _chunks(list(itertools.chain(*ids.values())))
        for gate in switch.control("gates", ids=chunk, types=types)["gates"]
    }
    rules = []
    for key, mod in stored:
        flow = flows.get(key)
        status, detail = _status(switch, key, mod, flow) if session else ("offline", None)
        rules.append(
            {
                "id": entries.rule_id(key),
                "status": status,
                "detail": detail,
                "owner": mod.owner,
                "rule": _as_sent(switch.dpid, mod),
                "packets": flow and flow.packet_count,
                "bytes": flow and flow.byte_count,
                "gates": [gates[number] for number in ids.get(key, ()) if number in gates],
            }
        )
    return rules


def _chunks(ids: list[int]) -> Iterator[list[int]]:
    return (ids[at : at + _GATES_PER_REQUEST] for at in range(0, len(ids), _GATES_PER_REQUEST))


def _gate_ids(flow: Flow) -> list[int]:
    return [wire.gate_id(gate) for gate in wire.gates_in(flow.instructions)]


def _status(switch: Switch, key: bytes, mod: Mod, flow: Flow | None) -> tuple[str, str | None]:
    if cause := switch.refused.get(key):
        return "refused", cause
    if not flow:
        return "missing", "it was removed from the switch; `evs rules repair` puts it back"
    for address in switch.neighbors.hops(mod):
        if (host := switch.neighbors.hosts.get(address)) and host.state != "resolved":
            return host.state, switch.neighbors.complaint(address)
    return "live", None


def _as_sent(dpid: int, mod: Mod) -> dict[str, Any]:
    """Returns a body that adds the same rule."""
    head = wire.unpack_flow_mod(mod.body)[0]
    rule = {"dpid": dpid, "table_id": head.table_id, "priority": head.priority}
    for name in ("cookie", "idle_timeout", "hard_timeout", "flags"):
        if value := getattr(head, name):
            rule[name] = value
    return rule | {"match": json.loads(mod.match), "actions": json.loads(mod.actions)}
