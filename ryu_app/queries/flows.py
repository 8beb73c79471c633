"""The flows that bring a program its packets."""

import json
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.network import signals
from ryu_app.openflow import wire
from ryu_app.queries.linker import Listener, Program
from ryu_app.rules.compiler import Mod
from ryu_app.rules.match import compile_match

OWNER = "queries"
PRIORITY = 65534

_QUERY, _QUERY_OUT = 9, 10  # Operators.

# Makes the lookup that a query: action would, without the query.
_BYPASS = "load:1->reg15[31],resubmit(,0)"
_BYPASS_CODE = wire.nicira_action(7, struct.pack("!HIQ", 31 << 6, 0x00011E04, 1))
_BYPASS_CODE += wire.nicira_action(14, b"\xff\xf8\0")
_PLAIN = {
    "drop": (b"", []),
    "controller": (wire.output(ofp.OFPP_CONTROLLER, ofp.OFPCML_NO_BUFFER), ["CONTROLLER"]),
    _BYPASS: (_BYPASS_CODE, ["SKIP_QUERY"]),
}

# The top bit of reg15 marks the second lookup, and that of pkt_mark what the program sent.
_FIRST_LOOKUP = {"reg15": "0/0x80000000"}
_RECEIVED = _FIRST_LOOKUP | {"pkt_mark": "0/0x80000000"}
_SENT = _FIRST_LOOKUP | {"pkt_mark": "0x80000000/0x80000000"}


class Flow(NamedTuple):
    """`match` is as in the REST API. As a string, a flow is as in ovs-ofctl."""

    match: dict[str, Any]
    action: str  # As in ovs-ofctl.
    priority: int = PRIORITY
    cookie: int = 0

    def __str__(self) -> str:
        fields = ",".join(f"{name}={value}" for name, value in self.match.items())
        fields = fields.replace("ipv6_nd_target", "nd_target")
        fields += f",cookie={self.cookie:#x}" if self.cookie else ""
        return f"priority={self.priority},{fields},actions={self.action}"

    def __hash__(self) -> int:
        return hash((*self.match.items(), self.action))

    @lru_cache(4096)  # noqa: B019 - Most switches have the same flows.
    def mod(self) -> Mod:
        name, _, listener = self.action.partition(":")
        if self.action in _PLAIN:
            code, types = _PLAIN[self.action]
            instructions = wire.action_list(ofp.OFPIT_APPLY_ACTIONS, code)
            actions = [{"type": each} for each in types]
        else:
            operands = wire.pad(listener.encode() + b"\0") if listener else b""
            operator = _QUERY if listener else _QUERY_OUT
            head = wire.GATE.pack(
                0xFFFF, wire.GATE.size + len(operands), wire.EVS_ID, 0, operator, 0
            )
            instructions = wire.action_list(ofp.OFPIT_APPLY_ACTIONS, head + operands)
            actions = [{"type": name.upper(), **({"value": listener} if listener else {})}]
        oxms, _ = compile_match(self.match)
        fixed = wire.FlowHead(cookie=self.cookie, priority=self.priority)
        body = wire.pack_flow_mod(fixed, oxms, instructions)
        match, shown = json.dumps(self.match), json.dumps(actions)
        return Mod(ofp.OFPT_FLOW_MOD, body, match, shown, events=True, owner=OWNER)


def _listening(listener: Listener) -> Iterator[Flow]:
    ip, port = listener.address
    if ip.version == 4:
        to_host = {"dl_type": "0x0800", "nw_dst": str(ip)}
        asking = {"dl_type": "0x0806", "arp_op": 1, "arp_tpa": str(ip)}
    else:
        to_host = {"dl_type": "0x86dd", "ipv6_dst": str(ip)}
        asking = {
            "dl_type": "0x86dd",
            "nw_proto": 58,
            "icmpv6_type": 135,
            "ipv6_nd_target": str(ip),
        }
    action = f"query:{listener.address}"
    yield Flow(_RECEIVED | to_host | {"nw_proto": 17, "udp_dst": port}, action)
    # Fragments are looked up with no ports, and IPv6's later ones with no protocol of their own.
    reassemble = f"query:{listener.address._replace(port=0)}"
    yield Flow(_RECEIVED | to_host | {"nw_proto": 17, "udp_src": 0, "udp_dst": 0}, reassemble)
    if ip.version == 6:
        yield Flow(_RECEIVED | to_host | {"nw_proto": 44}, reassemble)
    if listener.virtual:
        yield Flow(_RECEIVED | asking, action)
        # No port has this address, so NORMAL would flood whatever else is sent to it.
        yield Flow(_RECEIVED | {"dl_dst": listener.mac.hex(":")}, "drop", PRIORITY - 1)


def _catch(signal: signals.Signal, match: dict[str, str]) -> Flow:
    kind = {"dl_dst": signals.ADDRESS.hex(":"), "dl_type": hex(signal)}
    return Flow(match | kind, "controller", PRIORITY + 1, signal.cookie)


CATCH_PROBES = _catch(signals.Signal.PROBE, {})


def flows_of(
    program: Program, links_of: Callable[[Listener], Iterable[int]] = lambda _: ()
) -> list[Flow]:
    """`links_of` gives the ports whose events have met a listener's queries at another switch."""
    flows = []
    for listener in program.listeners.values():
        flows += (own := list(_listening(listener)))
        flows += [
            Flow(flow.match | {"in_port": port}, _BYPASS, PRIORITY + 1)
            for port in links_of(listener)
            for flow in own
            if flow.action != "drop"
        ]
    if flows:
        flows.append(Flow(_SENT, "query_out"))
    if any(statement.spans for module in program.modules for statement in module.statements):
        flows.append(_catch(signals.Signal.NOTE, _SENT))
    return list({str(flow.match): flow for flow in flows}.values())
