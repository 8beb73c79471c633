"""Layouts of the OpenFlow 1.3 structures that the controller handles in bulk.

Messages are handled as bodies, without the 8-byte header, which the connection adds. os-ken's
classes do the same work some twenty times slower, so they serve only the occasional messages.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from struct import Struct
from typing import NamedTuple

from os_ken.ofproto import ofproto_common
from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import Unavailable

EVS_ID = 0x000E5653
EVS_BYTES = EVS_ID.to_bytes(4)

HEADER = Struct("!BBHI")
TYPE_LENGTH = Struct("!HH")
MULTIPART = Struct("!HH4x")
EXPERIMENTER = Struct("!II")
FLOW_MOD = Struct("!QQBBHHHIIIH2x")
FLOW_STATS = Struct("!HBxIIHHHH4xQQQ")
FLOW_STATS_REQUEST = Struct("!B3xII4xQQ")
FLOW_REMOVED = Struct("!QHBB28x")
GROUP_MOD = Struct("!HBxI")
BUCKET = Struct("!HHII4x")
METER_MOD = Struct("!HHI")
GATE = Struct("!HHIHHI")

MAX_BODY = 0xFFFF - 64  # Leaves room for the headers of a bundle or of a statistics reply.


class Message(NamedTuple):
    type: int
    body: bytes


class FlowHead(NamedTuple):
    """The fixed part of a flow mod."""

    cookie: int = 0
    cookie_mask: int = 0
    table_id: int = 0
    command: int = ofp.OFPFC_ADD
    idle_timeout: int = 0
    hard_timeout: int = 0
    priority: int = 0
    buffer_id: int = ofp.OFP_NO_BUFFER
    out_port: int = ofp.OFPP_ANY
    out_group: int = ofp.OFPG_ANY
    flags: int = 0


class Flow(NamedTuple):
    """A flow as the switch reports it."""

    length: int
    table_id: int
    duration_sec: int
    duration_nsec: int
    priority: int
    idle_timeout: int
    hard_timeout: int
    flags: int
    cookie: int
    packet_count: int
    byte_count: int
    fields: list[bytes]
    instructions: bytes

    @property
    def key(self) -> bytes:
        return flow_key(self.table_id, self.priority, b"".join(sorted(self.fields)))


@contextmanager
def reading() -> Iterator[None]:
    """Goes around code that takes what a switch sent to be well formed."""
    try:
        yield
    except Unavailable:
        raise
    except Exception as cause:  # os-ken's parsers raise no narrower class.
        raise Unavailable(f"the switch sent a malformed message: {cause!r}") from cause


def flow_key(table_id: int, priority: int, oxms: bytes) -> bytes:
    """Returns what identifies a flow in a switch. `oxms` must be in sorted order."""
    return b"f%c%c%c%b" % (table_id, priority >> 8, priority & 0xFF, oxms)


def pad(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)


def tlv(kind: int, value: bytes) -> bytes:
    """Encodes an action, an instruction or a meter band."""
    padding = bytes(-(len(value) + 4) % 8)
    return TYPE_LENGTH.pack(kind, 4 + len(value) + len(padding)) + value + padding


def tlvs(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the type and the whole bytes of each action or instruction in `data`."""
    at = 0
    while at < len(data):
        kind, length = TYPE_LENGTH.unpack_from(data, at)
        yield kind, data[at : at + length]
        at += max(length, 4)


def records(data: bytes) -> Iterator[bytes]:
    """Yields the structures in `data` that begin with their length: groups, buckets or meters."""
    at = 0
    while at < len(data):
        length = max(int.from_bytes(data[at : at + 2]), 8)
        yield data[at : at + length]
        at += length


def pack_match(oxms: bytes) -> bytes:
    return pad(TYPE_LENGTH.pack(ofp.OFPMT_OXM, 4 + len(oxms)) + oxms)


def unpack_match(data: bytes, at: int) -> tuple[bytes, int]:
    """Returns the OXMs of the match at offset `at`, and the offset after it."""
    length = data[at + 2] << 8 | data[at + 3]
    return data[at + 4 : at + length], at + (length + 7 & ~7)


def split_oxms(oxms: bytes) -> list[bytes]:
    fields, at = [], 0
    while at < len(oxms):
        end = at + 4 + oxms[at + 3]
        fields.append(oxms[at:end])
        at = end
    return fields


def oxm_parts(oxm: bytes) -> tuple[bytes, int, int]:
    """Returns an OXM's field identity, value and mask. An exact match has the mask -1."""
    start = 8 if oxm.startswith(b"\xff\xff") else 4
    field = oxm[:2] + bytes([oxm[2] & 0xFE]) + oxm[4:start]
    if not oxm[2] & 1:
        return field, int.from_bytes(oxm[start:]), -1
    middle = (start + len(oxm)) // 2
    return field, int.from_bytes(oxm[start:middle]), int.from_bytes(oxm[middle:])


def pack_flow_mod(head: FlowHead, oxms: bytes, instructions: bytes = b"") -> bytes:
    return FLOW_MOD.pack(*head) + pack_match(oxms) + instructions


def unpack_flow_mod(body: bytes) -> tuple[FlowHead, bytes, bytes]:
    oxms, end = unpack_match(body, FLOW_MOD.size)
    return FlowHead._make(FLOW_MOD.unpack_from(body)), oxms, body[end:]


def unpack_flows(data: bytes) -> Iterator[Flow]:
    at = 0
    while at < len(data):
        fixed = FLOW_STATS.unpack_from(data, at)
        oxms, end = unpack_match(data, at + FLOW_STATS.size)
        at += max(fixed[0], FLOW_STATS.size)
        yield Flow._make((*fixed, split_oxms(oxms), data[end:at]))


def output(port: int, max_len: int = ofp.OFPCML_MAX) -> bytes:
    return tlv(ofp.OFPAT_OUTPUT, port.to_bytes(4) + max_len.to_bytes(2) + bytes(6))


def nicira_action(subtype: int, data: bytes) -> bytes:
    vendor = ofproto_common.NX_EXPERIMENTER_ID.to_bytes(4)
    return tlv(ofp.OFPAT_EXPERIMENTER, vendor + subtype.to_bytes(2) + data)


def action_list(instruction: int, actions: bytes) -> bytes:
    return tlv(instruction, bytes(4) + actions) if actions else b""


def actions_in(instructions: bytes) -> Iterator[bytes]:
    for kind, instruction in tlvs(instructions):
        if kind in (ofp.OFPIT_APPLY_ACTIONS, ofp.OFPIT_WRITE_ACTIONS):
            for _, action in tlvs(instruction[8:]):
                yield action


def is_gate(action: bytes) -> bool:
    return action.startswith(b"\xff\xff") and action[4:10] == EVS_BYTES + bytes(2)


def gates_in(instructions: bytes) -> list[bytes]:
    if EVS_BYTES not in instructions:
        return []
    return [action for action in actions_in(instructions) if is_gate(action)]


def gate_id(gate: bytes) -> int:
    return int.from_bytes(gate[12:16])


def without_gate_ids(instructions: bytes) -> bytes:
    """Returns instructions from a flow dump as a controller would have sent them."""
    for gate in gates_in(instructions):
        instructions = instructions.replace(gate, gate[:12] + bytes(4) + gate[16:])
    return instructions
