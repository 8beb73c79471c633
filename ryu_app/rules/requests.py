"""The bodies of ofctl_rest's requests."""

from typing import Annotated, Any, TypeVar

from os_ken.ofproto import ofproto_v1_3 as ofp
from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationError, WithJsonSchema

from ryu_app.errors import BadInput, show, unknown
from ryu_app.rules import actions, match, reserved, values
from ryu_app.rules.values import Kind

FLOW_COMMANDS = {
    "add": ofp.OFPFC_ADD,
    "modify": ofp.OFPFC_MODIFY,
    "modify_strict": ofp.OFPFC_MODIFY_STRICT,
    "delete": ofp.OFPFC_DELETE,
    "delete_strict": ofp.OFPFC_DELETE_STRICT,
}


def _of(kind: Kind) -> PlainValidator:
    def read(value: Any) -> Any:
        try:
            return kind.read(value)
        except BadInput as error:
            raise ValueError(error) from None

    return PlainValidator(read, json_schema_input_type=Annotated[Any, WithJsonSchema(kind.schema)])


def _names(prefix: str, *names: str) -> dict[str, int]:
    return {name: getattr(ofp, prefix + name) for name in names}


_METER_FLAG = values.choice("flag", _names("OFPMF_", "KBPS", "PKTPS", "BURST", "STATS"))
_METER_FLAGS = Kind(
    lambda flags: sum(set(map(_METER_FLAG.read, flags if isinstance(flags, list) else [flags]))),
    {"anyOf": [_METER_FLAG.schema, {"type": "array", "items": _METER_FLAG.schema}]},
)
_COMMAND = values.choice("command", {name.upper(): n for name, n in FLOW_COMMANDS.items()})
_BUFFER = values.unsigned(32, reserved.named("OFP_", "NO_BUFFER"))
GROUP_TYPES = _names("OFPGT_", "ALL", "SELECT", "INDIRECT", "FF")
_GROUP_TYPE = values.choice("type", GROUP_TYPES)
_BAND_TYPE = values.choice("type", _names("OFPMBT_", "DROP", "DSCP_REMARK", "EXPERIMENTER"))
_ROLES = reserved.named("OFPCR_ROLE_", "NOCHANGE", "EQUAL", "MASTER", "SLAVE")

U8 = Annotated[int, _of(values.U8)]
U16 = Annotated[int, _of(values.U16)]
U32 = Annotated[int, _of(values.U32)]
U64 = Annotated[int, _of(values.U64)]
Port = Annotated[int, _of(reserved.PORT)]
GroupId = Annotated[int, _of(reserved.GROUP)]
TableId = Annotated[int, _of(reserved.TABLE)]
Match = Annotated[dict[str, Any], WithJsonSchema(match.schema())]
Actions = Annotated[list[Any], WithJsonSchema(actions.schema())]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class FlowFilter(Body):
    dpid: U64 | None = None
    table_id: TableId = ofp.OFPTT_ALL
    priority: U16 | None = None
    cookie: U64 = 0
    cookie_mask: U64 = 0
    out_port: Port = ofp.OFPP_ANY
    out_group: GroupId = ofp.OFPG_ANY
    flags: U16 = 0
    match: Match = {}


class FlowEntry(Body):
    dpid: U64
    command: Annotated[int | None, _of(_COMMAND)] = None
    table_id: TableId = 0
    priority: U16 = 0
    cookie: U64 = 0
    cookie_mask: U64 = 0
    idle_timeout: U16 = 0
    hard_timeout: U16 = 0
    buffer_id: Annotated[int, _of(_BUFFER)] = ofp.OFP_NO_BUFFER
    out_port: Port = ofp.OFPP_ANY
    out_group: GroupId = ofp.OFPG_ANY
    flags: Annotated[int, _of(values.unsigned(5))] = 0
    match: Match = {}
    actions: Actions = []


class Bucket(Body):
    weight: U16 = 0
    watch_port: Port = ofp.OFPP_ANY
    watch_group: GroupId = ofp.OFPG_ANY
    actions: Actions = []


class GroupEntry(Body):
    dpid: U64
    type: Annotated[int, _of(_GROUP_TYPE)] = ofp.OFPGT_ALL
    group_id: GroupId = 0
    buckets: list[Bucket] = []


class Band(Body):
    type: Annotated[int, _of(_BAND_TYPE)]
    rate: U32 = 0
    burst_size: U32 = 0
    prec_level: U8 = 0
    experimenter: U32 = 0


class MeterEntry(Body):
    dpid: U64
    meter_id: Annotated[int, _of(reserved.METER)] = 0
    flags: Annotated[int, _of(_METER_FLAGS)] = 0
    bands: list[Band] = []


class PortChange(Body):
    dpid: U64
    port_no: Port
    config: U32 = 0
    mask: U32 = 0
    hw_addr: Annotated[int | None, _of(values.MAC)] = None
    advertise: U32 | None = None


class RoleChange(Body):
    dpid: U64
    role: Annotated[int, _of(values.unsigned(2, _ROLES))] = ofp.OFPCR_ROLE_EQUAL


class Experimenter(Body):
    dpid: U64 | None = None
    experimenter: U32 = 0
    exp_type: U32 = 0
    data_type: Annotated[str, _of(values.DATA_TYPE)] = "ascii"
    data: Annotated[str, _of(values.TEXT)] = ""


Model = TypeVar("Model", bound=BaseModel)
_ITEMS: dict[int | str, type[Body]] = {"buckets": Bucket, "bands": Band}


def check(model: type[Model], body: Any) -> Model:
    """Validates a parsed body, and words its first fault for the user."""
    try:
        return model.model_validate(body)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and is the better explanation.
        fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    path = list(fault["loc"])
    if fault["type"] == "extra_forbidden":
        key = path.pop()
        owner = _ITEMS.get(path[0], model) if path else model
        problem = unknown("key", key, owner.model_fields)
        if "match" in owner.model_fields and (key in match.FIELDS or key in match.OLD_NAMES):
            problem = BadInput(f'unknown key "{key}"; put it inside "match"')
    elif fault["type"] == "missing":
        problem = BadInput(f'missing key "{path.pop()}"')
    elif fault["type"] == "value_error":
        problem = BadInput(str(fault["ctx"]["error"]))
    elif shape := {"list_type": "a list", "dict_type": "an object", "model_type": "an object"}.get(
        fault["type"]
    ):
        problem = BadInput(f"{show(fault['input'])} is not {shape}")
    else:
        problem = BadInput(fault["msg"])
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    raise problem.at(place[1:]) if place else problem
