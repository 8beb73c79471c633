"""Compiles checked requests into changes to a switch."""

import json
import struct
from functools import lru_cache
from typing import Any, NamedTuple

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import BadInput
from ryu_app.openflow import wire
from ryu_app.rules import requests
from ryu_app.rules.actions import plain_actions, sized
from ryu_app.rules.match import Context, compile_match
from ryu_app.rules.program import compile_program

MAX_BATCH = 200_000
MAX_VERSIONS = 100  # Of one rule in a batch. The switch's time grows with their square.

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Mod(NamedTuple):
    """A flow, group or meter mod. The store keeps each entry as the mod that adds it."""

    type: int
    body: bytes
    match: str = "{}"  # These two are JSON, as the user sent it.
    actions: str = "[]"
    events: bool = False  # Needs the patched switch.
    redirects: bool = False  # The body lacks redirects until their MAC addresses are filled in.
    owner: str = "api"
    added: float = 0.0  # When its timeouts started, in seconds since the epoch.


@lru_cache(4096)
def _instructions(actions: str, context: Context) -> tuple[bytes, bool, bool]:
    program = compile_program(actions, context)
    return program.instructions(lambda _: None), program.events, bool(program.targets)


def compile_flow(flow: requests.FlowEntry, command: int, owner: str = "api") -> Mod:
    if flow.command is not None:
        command = flow.command
    deletes = command >= ofp.OFPFC_DELETE
    if flow.table_id == ofp.OFPTT_ALL and not deletes:
        raise BadInput("table_id: 255 (ALL) serves only to delete; use 0 to 254")
    oxms, context = compile_match(flow.match)
    actions = _to_json(flow.actions)
    instructions, events, redirects = _instructions(actions, context)
    if deletes:
        instructions, events, redirects = b"", context.events, False
    head = wire.FLOW_MOD.pack(
        flow.cookie,
        flow.cookie_mask,
        flow.table_id,
        command,
        flow.idle_timeout,
        flow.hard_timeout,
        flow.priority,
        flow.buffer_id,
        flow.out_port,
        flow.out_group,
        flow.flags,
    )
    body = sized(head + wire.pack_match(oxms) + instructions)
    return Mod(ofp.OFPT_FLOW_MOD, body, _to_json(flow.match), actions, events, redirects, owner)


def compile_flows(body: Any, command: int) -> tuple[int, list[Mod]]:
    """Compiles one flow entry or a batch of them. Returns the datapath ID and the mods."""
    if not isinstance(body, list):
        flow = requests.check(requests.FlowEntry, body)
        return flow.dpid, [compile_flow(flow, command)]
    if not body:
        raise BadInput("the batch is empty")
    if len(body) > MAX_BATCH:
        raise BadInput(f"a batch has at most {MAX_BATCH:,} rules, not {len(body):,}; split it")
    mods: list[Mod] = []
    versions: dict[tuple[int, int, bytes], int] = {}
    dpid = 0
    try:
        for each in body:
            flow = requests.check(requests.FlowEntry, each)
            if mods and flow.dpid != dpid:
                raise BadInput(f"dpid: a batch is for one switch, and this one is for {dpid}")
            dpid = flow.dpid
            mod = compile_flow(flow, command)
            if (command if flow.command is None else flow.command) < ofp.OFPFC_DELETE:
                oxms, _ = wire.unpack_match(mod.body, wire.FLOW_MOD.size)
                key = flow.table_id, flow.priority, oxms
                versions[key] = count = versions.get(key, 0) + 1
                if count > MAX_VERSIONS:
                    raise BadInput(
                        f"a batch sets one rule at most {MAX_VERSIONS} times; "
                        "rules differ by their table, priority or match"
                    )
            mods.append(mod)
    except BadInput as error:
        raise error.at(f"rule [{len(mods)}]") from None
    return dpid, mods


def compile_filter(wanted: requests.FlowFilter) -> tuple[bytes, bool]:
    """Returns the body of a request for flow statistics, and whether it names event fields."""
    head = wire.FLOW_STATS_REQUEST.pack(
        wanted.table_id, wanted.out_port, wanted.out_group, wanted.cookie, wanted.cookie_mask
    )
    oxms, context = compile_match(wanted.match)
    return head + wire.pack_match(oxms), context.events


def compile_group(group: requests.GroupEntry, command: int) -> Mod:
    parts = [wire.GROUP_MOD.pack(command, group.type, group.group_id)]
    for index, bucket in enumerate(group.buckets):
        try:
            code = plain_actions(bucket.actions, Context(), "a group")
        except BadInput as error:
            raise error.at(f"buckets[{index}]") from None
        length = wire.BUCKET.size + len(code)
        parts += (
            wire.BUCKET.pack(length, bucket.weight, bucket.watch_port, bucket.watch_group),
            code,
        )
    return Mod(ofp.OFPT_GROUP_MOD, sized(b"".join(parts)))


def compile_meter(meter: requests.MeterEntry, command: int) -> Mod:
    parts = [wire.METER_MOD.pack(command, meter.flags, meter.meter_id)]
    for band in meter.bands:
        tail = {ofp.OFPMBT_DSCP_REMARK: band.prec_level << 24, 0xFFFF: band.experimenter}
        data = struct.pack("!III", band.rate, band.burst_size, tail.get(band.type, 0))
        parts.append(wire.tlv(band.type, data))
    return Mod(ofp.OFPT_METER_MOD, sized(b"".join(parts)))
