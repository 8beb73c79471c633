"""ofctl_rest's requests that read from a switch."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from fastapi import APIRouter, Response
from os_ken.lib import ofctl_v1_3 as ofctl
from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.api.common import JsonBody, TheController, TheSwitch, path_value, reply, takes
from ryu_app.openflow import wire
from ryu_app.openflow.ofctl import query
from ryu_app.rules import compiler, requests, reserved
from ryu_app.rules.render import render_flow, render_group
from ryu_app.state.switch import Switch

router = APIRouter(prefix="/stats", tags=["ofctl_rest"])


@router.get("/switches")
async def list_datapath_ids(controller: TheController) -> list[int]:
    return [switch.dpid for switch in controller.connected()]


def list_flows(switch: TheSwitch, body: JsonBody) -> Response:
    wanted = requests.check(requests.FlowFilter, body)
    held = switch.online().flows(_request(switch, wanted))
    with wire.reading():
        flows = [
            render_flow(flow, switch.entries.get(flow.key))
            for flow in held
            if wanted.priority in (None, flow.priority)
        ]
    return reply({switch.dpid: flows})


def sum_flows(switch: TheSwitch, body: JsonBody) -> Response:
    request = _request(switch, requests.check(requests.FlowFilter, body))
    data = switch.online().connection.multipart(ofp.OFPMP_AGGREGATE, request)
    counts = int.from_bytes(data[:8]), int.from_bytes(data[8:16]), int.from_bytes(data[16:20])
    names = "packet_count", "byte_count", "flow_count"
    return reply({switch.dpid: [dict(zip(names, counts, strict=True))]})


def _request(switch: Switch, wanted: requests.FlowFilter) -> bytes:
    request, events = compiler.compile_filter(wanted)
    if events:
        switch.online().require_events()
    return request


for _name, _route in (("flow", list_flows), ("flowdesc", list_flows), ("aggregateflow", sum_flows)):
    router.get(f"/{_name}/{{dpid}}")(_route)
    router.post(f"/{_name}/{{dpid}}", openapi_extra=takes(requests.FlowFilter, False))(_route)


@router.get("/groupdesc/{dpid}")
def describe_groups(switch: TheSwitch) -> Response:
    data = switch.online().connection.multipart(ofp.OFPMP_GROUP_DESC)
    with wire.reading():
        return reply({switch.dpid: list(map(render_group, wire.records(data)))})


@router.get("/groupdesc/{dpid}/{group_id}")
def describe_groups_ignoring_the_id(switch: TheSwitch, group_id: str) -> Response:
    """Describes every group, as Ryu does on OpenFlow 1.3."""
    return describe_groups(switch)


_SELECTORS = {
    "port": reserved.PORT,
    "queue_id": reserved.QUEUE,
    "meter_id": reserved.METER,
    "group_id": reserved.GROUP,
}
# Each query's summary, os-ken's helper, and the optional parts of its path.
_QUERIES: dict[str, tuple[str, Callable[..., Any], list[str]]] = {
    "desc": ("Describe the switch", ofctl.get_desc_stats, []),
    "table": ("Table statistics", ofctl.get_table_stats, []),
    "tablefeatures": ("Table features", ofctl.get_table_features, []),
    "port": ("Port statistics", ofctl.get_port_stats, ["port"]),
    # OpenFlow 1.3 describes every port at once, and Ryu ignores the number.
    "portdesc": ("Describe ports", lambda dp, w, *_: ofctl.get_port_desc(dp, w), ["port"]),
    "queue": ("Queue statistics", ofctl.get_queue_stats, ["port", "queue_id"]),
    "queueconfig": ("Queue settings", ofctl.get_queue_config, ["port"]),
    "meterfeatures": ("Meter features", ofctl.get_meter_features, []),
    "meterconfig": ("Meter settings", ofctl.get_meter_config, ["meter_id"]),
    "meter": ("Meter statistics", ofctl.get_meter_stats, ["meter_id"]),
    "groupfeatures": ("Group features", ofctl.get_group_features, []),
    "group": ("Group statistics", ofctl.get_group_stats, ["group_id"]),
    "role": ("The controller's role", ofctl.get_role, []),
}


def _query_route(helper: Callable[..., Any], names: list[str]) -> Callable[..., Response]:
    def route(switch: Switch, **parts: str) -> Response:
        numbers = [
            None if parts[name] == "ALL" else path_value(name, _SELECTORS[name], parts[name])
            for name in names
        ]
        return reply(query(helper, switch.dpid, switch.online().connection, *numbers))

    annotations = {"switch": TheSwitch} | dict.fromkeys(names, str)
    route.__signature__ = Signature(  # type: ignore[attr-defined]
        [Parameter(name, Parameter.KEYWORD_ONLY, annotation=a) for name, a in annotations.items()]
    )
    return route


for _name, (_summary, _helper, _parts) in _QUERIES.items():
    for _count in range(len(_parts) + 1):
        _path = f"/{_name}/{{dpid}}" + "".join(f"/{{{part}}}" for part in _parts[:_count])
        router.get(_path, summary=_summary)(_query_route(_helper, _parts[:_count]))
