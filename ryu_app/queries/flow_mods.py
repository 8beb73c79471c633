"""Turns the flows of queries into OpenFlow."""

import json
import struct
from functools import lru_cache

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.openflow import wire
from ryu_app.queries import edge, flows
from ryu_app.queries.flows import Flow
from ryu_app.rules import actions
from ryu_app.rules.compiler import Mod
from ryu_app.rules.match import compile_match

_QUERY, _QUERY_OUT = 9, 10  # Operators.
_NXM_NX_REG15 = 0x00011E04


def _load(value: int, first_bit: int, n_bits: int = 1) -> bytes:
    operands = struct.pack("!HIQ", first_bit << 6 | n_bits - 1, _NXM_NX_REG15, value)
    return wire.nicira_action(7, operands)


def _resubmit(table: int) -> bytes:
    return wire.nicira_action(14, b"\xff\xf8" + bytes([table]))


# Each action's code, and what the REST API shows for it.
_PLAIN = {
    "drop": (b"", []),
    "controller": (wire.output(ofp.OFPP_CONTROLLER, ofp.OFPCML_NO_BUFFER), ["CONTROLLER"]),
    edge.SKIP: (_load(1, 31) + _resubmit(0), ["SKIP_QUERY"]),
    edge.CHECK_STAMP: (_load(3, 30, 2) + _resubmit(edge.TABLE) + _resubmit(0), ["CHECK_STAMP"]),
    edge.IGNORE_STAMP: (_load(0, 31), ["IGNORE_STAMP"]),
    edge.SET_STAMP: (
        actions.set_field("ip_ecn", edge.STAMP) + _load(1, 30) + _resubmit(0),
        ["SET_STAMP"],
    ),
}


@lru_cache(4096)  # Most switches have the same flows.
def mod_of(flow: Flow) -> Mod:
    if flow.action in _PLAIN:
        code, types = _PLAIN[flow.action]
        shown = [{"type": each} for each in types]
    else:
        name, _, listener = flow.action.partition(":")
        operands = wire.pad(listener.encode() + b"\0") if listener else b""
        operator = _QUERY if listener else _QUERY_OUT
        code = wire.GATE.pack(0xFFFF, wire.GATE.size + len(operands), wire.EVS_ID, 0, operator, 0)
        code += operands
        shown = [{"type": name.upper(), **({"value": listener} if listener else {})}]
    oxms, _ = compile_match(flow.match)
    head = wire.FlowHead(cookie=flow.cookie, table_id=flow.table, priority=flow.priority)
    body = wire.pack_flow_mod(head, oxms, wire.action_list(ofp.OFPIT_APPLY_ACTIONS, code))
    texts = json.dumps(flow.match), json.dumps(shown)
    return Mod(ofp.OFPT_FLOW_MOD, body, *texts, events=True, owner=flows.OWNER)
