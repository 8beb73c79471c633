"""Compares what a switch has with what it should have."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import Refused
from ryu_app.openflow import wire
from ryu_app.openflow.session import Session
from ryu_app.openflow.wire import Flow, Message
from ryu_app.rules.compiler import Mod
from ryu_app.state import entries
from ryu_app.state.entries import Changes

# These flags ask for something to be done as a flow is added. The switch does not keep them.
_ONCE = ofp.OFPFF_CHECK_OVERLAP | ofp.OFPFF_RESET_COUNTS
_ORDER = b"mgf"  # Meters and groups come before the flows that use them.

Errors = dict[bytes, bytes]  # By key.


@dataclass
class Snapshot:
    flows: dict[bytes, Flow]
    others: dict[bytes, bytes]  # Groups and meters, laid out as mods with a length for a command.

    @classmethod
    def take(cls, session: Session) -> Self:
        others: dict[bytes, bytes] = {}
        for prefix, kind, request in (
            (b"g", ofp.OFPMP_GROUP_DESC, b""),
            (b"m", ofp.OFPMP_METER_CONFIG, ofp.OFPM_ALL.to_bytes(4) + bytes(4)),
        ):
            try:
                data = session.connection.multipart(kind, request)
            except Refused:  # Groups and meters are optional in OpenFlow.
                continue
            others |= {prefix + record[4:8]: record for record in wire.records(data)}
        return cls({flow.key: flow for flow in session.flows()}, others)

    def __contains__(self, key: bytes) -> bool:
        return key in self.flows or key in self.others


def _age(flow: Flow) -> float:
    return flow.duration_sec + flow.duration_nsec / 1e9


def timed_out(held: Snapshot, stored: entries.Entries, seen: float, now: float) -> list[bytes]:
    """Returns the stored flows that went idle while the switch was away, since `seen`."""
    # On a switch that kept its flows, a missing one has expired. On one that lost them, a flow
    # that could have gone idle in the meantime is taken to have done so.
    kept_its_flows = any(now - _age(flow) < seen for flow in held.flows.values())
    expired = []
    for key, mod in stored.items():
        if entries.is_timed(mod) and key not in held:
            idle = wire.unpack_flow_mod(mod.body)[0].idle_timeout
            could_be_idle = idle and now - mod.added >= idle
            if could_be_idle and (kept_its_flows or now - seen >= idle):
                expired.append(key)
    return expired


def restoration(entry: Mod, body: bytes, now: float) -> Message:
    """Returns the message that adds a stored flow again, for the time that it has left."""
    if entries.is_timed(entry) or body[37] & _ONCE:
        head, oxms, instructions = wire.unpack_flow_mod(body)
        left = head.hard_timeout
        left = left and max(1, math.ceil(min(left, entries.deadline(entry) - now)))
        head = head._replace(hard_timeout=left, flags=head.flags & ~_ONCE)
        body = wire.pack_flow_mod(head, oxms, instructions)
    return Message(ofp.OFPT_FLOW_MOD, body)


def redirection(entry: Mod, body: bytes, now: float) -> Message:
    """Returns the message that gives an installed flow the actions in `body`."""
    head, oxms, instructions = wire.unpack_flow_mod(body)
    if head.hard_timeout:  # Modifying it would start the timeout again.
        return restoration(entry, body, now)
    head = head._replace(command=ofp.OFPFC_MODIFY_STRICT, cookie_mask=0, flags=0)
    return Message(ofp.OFPT_FLOW_MOD, wire.pack_flow_mod(head, oxms, instructions))


def is_installed(flow: Flow, body: bytes) -> bool:
    """Tells whether a flow is the one that the mod with this body and the same key adds."""
    head, _, instructions = wire.unpack_flow_mod(body)
    return (
        wire.without_gate_ids(flow.instructions) == instructions
        and flow.cookie == head.cookie
        and flow.idle_timeout == head.idle_timeout
        and (flow.hard_timeout == head.hard_timeout or 0 < flow.hard_timeout < head.hard_timeout)
        and not (flow.flags ^ head.flags) & ~_ONCE
    )


def _is_configured(record: bytes, entry: Mod) -> bool:
    held = bytearray(record)
    if entry.type == ofp.OFPT_METER_MOD:
        # The switch chooses each band's burst size unless it is given one, with the flag.
        for at in range(16, min(len(held), len(entry.body)), 16):
            burst = entry.body[at : at + 4]
            if not (any(burst) and entry.body[3] & ofp.OFPMF_BURST):
                held[at : at + 4] = burst
    return held[2:] == entry.body[2:]


def corrections(
    held: Snapshot, wanted: Changes, body_of: Callable[[Mod], bytes], now: float
) -> dict[bytes, Message]:
    """Returns, by key and in order, the messages that give the switch what is `wanted`."""
    messages = {}
    for key, entry in wanted.items():
        if entry is None:
            if key in held:
                messages[key] = entries.removal(key)
        elif entry.type == ofp.OFPT_FLOW_MOD:
            flow, body = held.flows.get(key), body_of(entry)
            # The default gives way to anyone's flow.
            if not flow or not (entry.owner == "default" or is_installed(flow, body)):
                messages[key] = restoration(entry, body, now)
        elif not _is_configured(held.others.get(key, b""), entry):
            command = ofp.OFPGC_MODIFY if key in held else ofp.OFPGC_ADD
            messages[key] = Message(entry.type, command.to_bytes(2) + entry.body[2:])
    return dict(sorted(messages.items(), key=lambda item: _ORDER.index(item[0][0])))


def install(session: Session, messages: dict[bytes, Message], staged: Changes) -> Errors:
    """Sends corrections, in one step if the switch takes them all. Returns its errors, by key."""

    def send(how: Callable[[list[Message]], dict[int, bytes]], keys: list[bytes]) -> Errors:
        return {keys[index]: error for index, error in how([messages[k] for k in keys]).items()}

    meters, groups, flows = ([key for key in messages if key[0] == kind] for kind in _ORDER)
    errors = send(session.send_each, meters)
    if send(session.send_together, groups + flows):
        # The last table and the highest priority come first, so that no packet gets past the
        # place of a rule that is yet to come.
        keys = groups + sorted(flows, reverse=True)
        errors |= send(session.send_each, [key for key in keys if key not in staged])
        errors |= send(session.send_together, [key for key in keys if key in staged])
    return errors
