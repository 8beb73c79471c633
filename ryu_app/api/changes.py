"""ofctl_rest's requests that change a switch. Each is answered once the change is live."""

import struct
from typing import Annotated, Any

from fastapi import APIRouter, Path, Response
from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.api.common import (
    JsonBody,
    TheController,
    TheSwitch,
    outcome,
    raw_body,
    takes,
)
from ryu_app.errors import BadInput, NotFound, unknown
from ryu_app.openflow import wire
from ryu_app.openflow.connection import BARRIER
from ryu_app.openflow.wire import Message
from ryu_app.rules import actions, compiler, requests, values
from ryu_app.rules.body import MAX_BATCH_BODY, parse

router = APIRouter(prefix="/stats", tags=["ofctl_rest"])

_ENTRY_COMMANDS = {"add": ofp.OFPGC_ADD, "modify": ofp.OFPGC_MODIFY, "delete": ofp.OFPGC_DELETE}
_PORT = struct.Struct("!I4x6s2x16x12xI16x")  # Its number, address and advertised features.
_PORT_MOD = struct.Struct("!I4x6s2xIII4x")

FlowCommand = Annotated[str, Path(json_schema_extra={"enum": list(requests.FLOW_COMMANDS)})]
EntryCommand = Annotated[str, Path(json_schema_extra={"enum": list(_ENTRY_COMMANDS)})]


def _command(name: str, known: dict[str, int]) -> int:
    if name not in known:
        raise NotFound(str(unknown("command", name, known)))
    return known[name]


@router.post(
    "/flowentry/{cmd}",
    openapi_extra=takes(requests.FlowEntry, batch=True),
    responses={202: {"description": "Stored and live, but a redirect's host does not answer"}},
)
def change_flows(
    cmd: FlowCommand, controller: TheController, data: Annotated[bytes, raw_body(MAX_BATCH_BODY)]
) -> Response:
    """Takes one flow entry, or a list of them that applies wholly or not at all."""
    command = _command(cmd, requests.FLOW_COMMANDS)
    if not data or data.isspace():
        raise BadInput("the body is empty")
    dpid, mods = compiler.compile_flows(parse(data), command)
    warnings = controller.switch(dpid).apply(mods)
    return outcome(warnings) if warnings else Response()


@router.delete("/flowentry/clear/{dpid}")
def clear_flows(switch: TheSwitch) -> Response:
    everything = requests.FlowEntry(dpid=switch.dpid, table_id=ofp.OFPTT_ALL)
    switch.apply([compiler.compile_flow(everything, ofp.OFPFC_DELETE)])
    return Response()


@router.post("/groupentry/{cmd}", openapi_extra=takes(requests.GroupEntry))
def change_group(cmd: EntryCommand, controller: TheController, body: JsonBody) -> Response:
    command = _command(cmd, _ENTRY_COMMANDS)
    group = requests.check(requests.GroupEntry, body)
    controller.switch(group.dpid).apply([compiler.compile_group(group, command)])
    return Response()


@router.post("/meterentry/{cmd}", openapi_extra=takes(requests.MeterEntry))
def change_meter(cmd: EntryCommand, controller: TheController, body: JsonBody) -> Response:
    command = _command(cmd, _ENTRY_COMMANDS)
    meter = requests.check(requests.MeterEntry, body)
    controller.switch(meter.dpid).apply([compiler.compile_meter(meter, command)])
    return Response()


@router.post("/portdesc/modify", openapi_extra=takes(requests.PortChange))
def change_port(controller: TheController, body: JsonBody) -> Response:
    change = requests.check(requests.PortChange, body)
    session = controller.switch(change.dpid).online()
    described = session.connection.multipart(ofp.OFPMP_PORT_DESC)
    ports: dict[int, Any] = {number: rest for number, *rest in _PORT.iter_unpack(described)}
    if change.port_no not in ports:
        raise NotFound(f"port_no: switch {change.dpid} has no port {change.port_no}")
    mac, advertised = ports[change.port_no]
    message = _PORT_MOD.pack(
        change.port_no,
        mac if change.hw_addr is None else change.hw_addr.to_bytes(6),
        change.config,
        change.mask,
        advertised if change.advertise is None else change.advertise,
    )
    session.connection.request(Message(ofp.OFPT_PORT_MOD, message), session.fence)
    return Response()


@router.post("/role", openapi_extra=takes(requests.RoleChange))
def change_role(controller: TheController, body: JsonBody) -> Response:
    change = requests.check(requests.RoleChange, body)
    message = Message(ofp.OFPT_ROLE_REQUEST, change.role.to_bytes(4) + bytes(12))
    controller.switch(change.dpid).online().connection.request(message)
    return Response()


@router.post("/experimenter/{dpid}", openapi_extra=takes(requests.Experimenter))
def send_experimenter_message(switch: TheSwitch, body: JsonBody) -> Response:
    message = requests.check(requests.Experimenter, body)
    if message.dpid not in (None, switch.dpid):
        raise BadInput(f"dpid: the path names switch {switch.dpid}, and the body another")
    data = wire.EXPERIMENTER.pack(message.experimenter, message.exp_type)
    data += values.payload(message.data, message.data_type)
    switch.online().connection.request(Message(ofp.OFPT_EXPERIMENTER, actions.sized(data)), BARRIER)
    return Response()
