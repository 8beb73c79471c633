"""Words a switch's flows as ofctl_rest does, with event fields and gates as they were sent."""

import base64
import json
from functools import lru_cache
from typing import Any

from os_ken.lib import ofctl_v1_3 as ofctl
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from ryu_app.openflow import wire
from ryu_app.rules import gates, match, values
from ryu_app.rules.compiler import Mod
from ryu_app.rules.program import HAIRPIN
from ryu_app.rules.requests import GROUP_TYPES

_OLD_NAMES = {new: old for old, new in match.OLD_NAMES.items()}
_OLD_NAMES |= {"tcp_src": "tp_src", "tcp_dst": "tp_dst"}
_gates = lru_cache(4096)(wire.gates_in)


@lru_cache(4096)
def _field(oxm: bytes) -> tuple[str, Any]:
    if name := match.event_field(oxm):
        decode = values.decode_event_type if name == "e_type" else values.decode_number
        return name, decode(oxm[8:])
    number, value, mask, _ = ofp.oxm_parse(oxm, 0)
    try:
        name, value = ofp.oxm_to_user(number, value, mask)
    except KeyError:  # Another vendor's field.
        return f"field_{oxm[:8].hex()}", oxm[8:].hex()
    value, mask = value if mask is not None else (value, None)
    if name == "vlan_vid":
        value = ofctl.match_vid_to_str(value, mask)
    elif name == "in_port":
        value = ofctl.UTIL.ofp_port_to_user(value)
    elif mask is not None:
        value = f"{value}/{mask}"
    return _OLD_NAMES.get(str(name), str(name)), value


@lru_cache(4096)
def _action(action: bytes) -> list[Any]:
    if action == HAIRPIN:  # A part of the redirect's NORMAL, as users see it.
        return []
    if wire.is_gate(action) and (gate := gates.BY_OPERATOR.get(wire.GATE.unpack_from(action)[4])):
        return gate.decode(action[wire.GATE.size :])
    try:
        return [ofctl.action_to_str(parser.OFPAction.parser(action, 0))]
    except Exception:  # os-ken fails in many ways on extensions, even on resubmit.
        if not action.startswith(b"\xff\xff"):
            return ["UNKNOWN"]
        vendor, data = int.from_bytes(action[4:8]), base64.b64encode(action[8:]).decode()
        return [f"EXPERIMENTER: {{experimenter:{vendor}, data:{data}}}"]


def _words(actions: bytes) -> list[Any]:
    return [word for _, action in wire.tlvs(actions) for word in _action(action)]


@lru_cache(4096)
def _actions(instructions: bytes, sent: str) -> list[Any]:
    """`sent` is the JSON that the instructions were compiled from, if that is known."""
    words = []
    for kind, instruction in wire.tlvs(instructions):
        if kind == ofp.OFPIT_APPLY_ACTIONS:
            words += _words(instruction[8:])
        elif kind == ofp.OFPIT_WRITE_ACTIONS:
            words += [{"WRITE_ACTIONS": _words(instruction[8:])}] if instruction[8:] else []
        else:
            words += ofctl.actions_to_str([parser.OFPInstruction.parser(instruction, 0)])
    names = gates.BY_TYPE.keys() | gates.SECOND_HALVES.keys()
    as_sent = (action for action in json.loads(sent) if action["type"].upper() in names)
    return [next(as_sent, w) if isinstance(w, dict) and "type" in w else w for w in words]


def render_flow(flow: wire.Flow, stored: Mod | None) -> dict[str, Any]:
    fields = dict(map(_field, flow.fields))
    instructions = wire.without_gate_ids(flow.instructions)
    flags, sent = flow.flags, "[]"
    if stored and (stored.events or flow.idle_timeout):
        head, _, compiled = wire.unpack_flow_mod(stored.body)
        if head.idle_timeout and not head.flags & ofp.OFPFF_SEND_FLOW_REM:
            flags &= ~ofp.OFPFF_SEND_FLOW_REM
        if stored.events:
            fields |= {k: v for k, v in json.loads(stored.match).items() if k in match.EVENT_FIELDS}
            if _gates(compiled) == _gates(instructions):
                sent = stored.actions
    return {
        "priority": flow.priority,
        "cookie": flow.cookie,
        "idle_timeout": flow.idle_timeout,
        "hard_timeout": flow.hard_timeout,
        "byte_count": flow.byte_count,
        "duration_sec": flow.duration_sec,
        "duration_nsec": flow.duration_nsec,
        "packet_count": flow.packet_count,
        "length": flow.length,
        "flags": flags,
        "actions": _actions(instructions, sent),
        "match": fields,
        "table_id": flow.table_id,
    }


def render_group(record: bytes) -> dict[str, Any]:
    length, kind, number = wire.GROUP_MOD.unpack_from(record)
    buckets = []
    for bucket in wire.records(record[wire.GROUP_MOD.size : length]):
        _, weight, port, group = wire.BUCKET.unpack_from(bucket)
        watched = {"weight": weight, "watch_port": port, "watch_group": group}
        buckets.append(watched | {"actions": _words(bucket[wire.BUCKET.size :])})
    name = next((name for name, value in GROUP_TYPES.items() if value == kind), None)
    return {"buckets": buckets, "group_id": number, "type": name}
