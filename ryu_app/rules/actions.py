"""Reads a list of REST actions, and encodes each."""

import ipaddress
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import BadInput, show, unknown
from ryu_app.openflow import wire
from ryu_app.rules import gates, match, reserved, values
from ryu_app.rules.match import Context
from ryu_app.rules.values import Kind

Operands = dict[str, Any]


class Form(NamedTuple):
    """The keys of one type of action, and its encoding."""

    keys: dict[str, Kind]
    encode: Callable[[Operands, Context], bytes]
    defaults: Operands = {}  # noqa: RUF012


class Step(NamedTuple):
    """An action that has been checked. A gate of any kind has the type "GATE"."""

    type: str
    operands: Operands
    code: bytes


def set_field(name: str, value: int) -> bytes:
    return wire.tlv(ofp.OFPAT_SET_FIELD, match.SETTABLE[name].oxm(value))


def _set_field(key: str, value: Any, context: Context) -> bytes:
    if key in match.EVENT_FIELDS:
        raise BadInput(f"{key} can be matched, but not set")
    name = match.field_name(key, context)
    if name not in match.SETTABLE:
        raise unknown("field", key, match.SETTABLE)
    try:
        number = match.SETTABLE[name].kind.read(value)
    except BadInput as error:
        raise error.at(key) from None
    if name == "vlan_vid" and not number & ofp.OFPVID_PRESENT:
        raise BadInput(f"vlan_vid needs the bit 0x1000; use {number | ofp.OFPVID_PRESENT}")
    return set_field(name, number)


def _rewrite(key: str, kind: Kind, **optional: Kind) -> Form:
    """An OpenFlow 1.0 action that sets one field."""

    def encode(operands: Operands, context: Context) -> bytes:
        if key.startswith("nw_") and context.eth_type is None:
            raise BadInput('needs "dl_type": 2048 (IPv4) or 34525 (IPv6) in the match')
        return _set_field(key, operands[key], context)

    return Form({key: kind._replace(read=_as_is), **optional}, encode, dict.fromkeys(optional))


def _as_is(value: Any) -> Any:
    return value


def _host(value: Any) -> str:
    try:
        return str(ipaddress.ip_address(values.TEXT.read(value).replace("%", " ")))
    except ValueError:
        raise BadInput(f"{show(value)} is not an IP address") from None


def _bare(code: int) -> Form:
    return Form({}, lambda *_: wire.tlv(code, bytes(4)))


def _single(code: int, key: str, kind: Kind, size: int) -> Form:
    return Form({key: kind}, lambda operands, _: wire.tlv(code, operands[key].to_bytes(size)))


def _experimenter(operands: Operands, _: Context) -> bytes:
    data = values.payload(operands["data"], operands["data_type"])
    if operands["experimenter"] == wire.EVS_ID:
        raise BadInput("name the gate by its type, such as SET_MAX")
    return wire.tlv(ofp.OFPAT_EXPERIMENTER, operands["experimenter"].to_bytes(4) + sized(data))


def sized(code: bytes) -> bytes:
    if len(code) > wire.MAX_BODY:
        raise BadInput(
            f"too long for one OpenFlow message ({len(code):,} of {wire.MAX_BODY:,} bytes)"
        )
    return code


def _write_actions(operands: Operands, context: Context) -> bytes:
    code = plain_actions(operands["actions"], context, "WRITE_ACTIONS")
    return wire.action_list(ofp.OFPIT_WRITE_ACTIONS, code)


def _write_metadata(operands: Operands, _: Context) -> bytes:
    data = operands["metadata"].to_bytes(8) + operands["metadata_mask"].to_bytes(8)
    return wire.tlv(ofp.OFPIT_WRITE_METADATA, bytes(4) + data)


_MAX_LEN = values.unsigned(16, reserved.named("OFPCML_", "MAX", "NO_BUFFER"))
HOST = Kind(_host, {"type": "string", "examples": ["10.1.1.1"]})

ACTIONS = {
    "OUTPUT": Form(
        {"port": reserved.PORT, "max_len": _MAX_LEN},
        lambda operands, _: wire.output(operands["port"], operands["max_len"]),
        {"max_len": ofp.OFPCML_MAX},
    ),
    "NORMAL": Form({}, lambda *_: wire.output(ofp.OFPP_NORMAL)),
    "GROUP": _single(ofp.OFPAT_GROUP, "group_id", reserved.GROUP, 4),
    "SET_QUEUE": _single(ofp.OFPAT_SET_QUEUE, "queue_id", reserved.QUEUE, 4),
    "COPY_TTL_OUT": _bare(ofp.OFPAT_COPY_TTL_OUT),
    "COPY_TTL_IN": _bare(ofp.OFPAT_COPY_TTL_IN),
    "SET_MPLS_TTL": _single(ofp.OFPAT_SET_MPLS_TTL, "mpls_ttl", values.U8, 1),
    "DEC_MPLS_TTL": _bare(ofp.OFPAT_DEC_MPLS_TTL),
    "SET_NW_TTL": _single(ofp.OFPAT_SET_NW_TTL, "nw_ttl", values.U8, 1),
    "DEC_NW_TTL": _bare(ofp.OFPAT_DEC_NW_TTL),
    "PUSH_VLAN": _single(ofp.OFPAT_PUSH_VLAN, "ethertype", values.U16, 2),
    "POP_VLAN": _bare(ofp.OFPAT_POP_VLAN),
    "PUSH_MPLS": _single(ofp.OFPAT_PUSH_MPLS, "ethertype", values.U16, 2),
    "POP_MPLS": _single(ofp.OFPAT_POP_MPLS, "ethertype", values.U16, 2),
    "PUSH_PBB": _single(ofp.OFPAT_PUSH_PBB, "ethertype", values.U16, 2),
    "POP_PBB": _bare(ofp.OFPAT_POP_PBB),
    "SET_FIELD": Form(
        {"field": values.TEXT, "value": Kind(_as_is, {"type": ["integer", "string"]})},
        lambda operands, context: _set_field(operands["field"], operands["value"], context),
    ),
    "SET_DL_SRC": _rewrite("dl_src", values.MAC),
    "SET_DL_DST": _rewrite("dl_dst", values.MAC),
    "SET_NW_SRC": _rewrite("nw_src", HOST),
    "SET_NW_DST": _rewrite("nw_dst", HOST, gateway=HOST),
    "SET_TP_SRC": _rewrite("tp_src", values.U16),
    "SET_TP_DST": _rewrite("tp_dst", values.U16),
    "EXPERIMENTER": Form(
        {"experimenter": values.U32, "data": values.TEXT, "data_type": values.DATA_TYPE},
        _experimenter,
        {"data": "", "data_type": "ascii"},
    ),
}
# In the order in which the switch runs and reports them. Actions are applied after METER.
INSTRUCTIONS = {
    "METER": _single(ofp.OFPIT_METER, "meter_id", reserved.METER, 4),
    "CLEAR_ACTIONS": _bare(ofp.OFPIT_CLEAR_ACTIONS),
    "WRITE_ACTIONS": Form(
        {"actions": Kind(_as_is, {"type": "array", "items": {"type": "object"}})}, _write_actions
    ),
    "WRITE_METADATA": Form(
        {"metadata": values.U64, "metadata_mask": values.U64},
        _write_metadata,
        {"metadata_mask": 2**64 - 1},
    ),
    "GOTO_TABLE": _single(ofp.OFPIT_GOTO_TABLE, "table_id", reserved.TABLE, 1),
}
_FORMS = ACTIONS | INSTRUCTIONS


def _type_of(action: Any) -> str:
    if not isinstance(action, dict):
        raise BadInput(f'{show(action)} is not an object such as {{"type": "OUTPUT", "port": 1}}')
    if "type" not in action:
        raise BadInput('missing key "type"')
    name = str(action["type"]).upper()
    if name == "DROP":
        raise BadInput('there is no action "DROP"; a rule with "actions": [] drops')
    if name not in _FORMS and name not in gates.BY_TYPE and name not in gates.SECOND_HALVES:
        raise unknown("action", action["type"], [*_FORMS, *gates.BY_TYPE, *gates.SECOND_HALVES])
    return name


def _operands(action: dict[str, Any], keys: dict[str, Kind], defaults: Operands) -> Operands:
    operands = {}
    for spelling, value in action.items():
        if spelling == "type":
            continue
        key = "value" if spelling == "val" else spelling
        if key not in keys:
            raise unknown("key", spelling, ["type", *keys])
        if key in operands:
            raise BadInput('"val" and "value" are the same operand; give one')
        try:
            operands[key] = keys[key].read(value)
        except BadInput as error:
            raise error.at(spelling) from None
    operands = defaults | operands
    if missing := [key for key in keys if key not in operands]:
        raise BadInput(f'missing key "{missing[0]}"')
    return operands


def _gate(name: str, action: dict[str, Any], rest: Iterator[tuple[int, Any]]) -> Step:
    if name not in gates.BY_TYPE:
        raise BadInput(f"needs {gates.SECOND_HALVES[name]} just before it")
    gate = gates.BY_TYPE[name]
    operands = _operands(action, gate.keys, gate.defaults)
    if gate.then:
        _, second = next(rest, (0, None))
        if second is None or _type_of(second) not in gate.then:
            raise BadInput(f"needs {' or '.join(gate.then)} just after it")
        operands["then"] = _operands(second, {"value": values.NUMBER}, {})["value"]
    return Step("GATE", operands, gate.action(operands))


def read_actions(actions: Any, context: Context) -> list[Step]:
    if not isinstance(actions, list):
        raise BadInput(f"actions: {show(actions)} is not a list")
    if len(actions) > wire.MAX_BODY // 8:  # None is shorter.
        raise BadInput(f"actions: {len(actions):,} are too many for one OpenFlow message")
    steps = []
    rest = enumerate(actions)
    for index, action in rest:
        place = f"actions[{index}]"
        try:
            name = _type_of(action)
            place += f" ({name})"
            if form := _FORMS.get(name):
                operands = _operands(action, form.keys, form.defaults)
                steps.append(Step(name, operands, form.encode(operands, context)))
            else:
                steps.append(_gate(name, action, rest))
        except BadInput as error:
            raise error.at(place) from None
    return steps


def plain_actions(actions: Any, context: Context, container: str) -> bytes:
    """Encodes an action set or a group's bucket, which hold neither gates nor instructions."""
    steps = read_actions(actions, context)
    for step in steps:
        if step.type not in ACTIONS:
            what = "a gate" if step.type == "GATE" else step.type
            raise BadInput(f"{what} cannot be in {container}; put it in the rule's own actions")
    return sized(b"".join(step.code for step in steps))


def schema() -> dict[str, Any]:
    def one(name: str, keys: dict[str, Kind], defaults: Operands) -> dict[str, Any]:
        properties = {key: kind.schema for key, kind in keys.items()}
        if "value" in keys:
            properties["val"] = properties["value"]
        return {
            "type": "object",
            "properties": {"type": {"enum": [name, name.lower()]}, **properties},
            "required": ["type", *(k for k in keys if k not in defaults and k != "value")],
            "additionalProperties": False,
        }

    forms = {name: one(name, {"value": values.NUMBER}, {}) for name in gates.SECOND_HALVES}
    forms |= {name: one(name, gate.keys, gate.defaults) for name, gate in gates.BY_TYPE.items()}
    forms |= {name: one(name, form.keys, form.defaults) for name, form in _FORMS.items()}
    return {"type": "array", "items": {"anyOf": list(forms.values())}}
