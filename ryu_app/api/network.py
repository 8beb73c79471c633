"""The routes of the network: groups of switches, and the ports between them."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Response
from pydantic import Field

from ryu_app.api.common import JsonBody, TheController, TheSwitch, outcome, reply, takes
from ryu_app.errors import BadInput, NotFound
from ryu_app.network.network import Network
from ryu_app.queries import catalog, install, service
from ryu_app.rules import requests
from ryu_app.rules.requests import U32, U64, Body

router = APIRouter(prefix="/network", tags=["network"])

Name = Annotated[str, Path(max_length=63, pattern=catalog.NAME)]


class SwitchGroup(Body):
    dpids: Annotated[list[U64], Field(min_length=1)]


class DeclaredPorts(Body):
    edge: list[U32] = Field([])
    links: list[U32] = Field([])


def _describe(network: Network, dpid: int) -> dict[str, Any]:
    declared = network.links.declared(dpid)
    return {
        "dpid": dpid,
        "connected": bool(network.controller.switch(dpid).session),
        "groups": sorted(name for name, members in network.groups.items() if dpid in members),
        "link_ports": sorted(network.links.ports(dpid)),
        "discovered": [{"port": p, "dpid": peer} for p, peer in network.links.found(dpid)],
        "declared": {
            "edge": sorted(port for port, is_link in declared.items() if not is_link),
            "links": sorted(port for port, is_link in declared.items() if is_link),
        },
    }


@router.get("")
def get_network(controller: TheController) -> Response:
    """The switches that can run queries, with their links, and the groups."""
    network = catalog.of(controller.store).network
    return reply(
        {
            "switches": [_describe(network, dpid) for dpid in sorted(network.switches())],
            "groups": {name: sorted(members) for name, members in network.groups.items()},
        }
    )


@router.put("/groups/{name}", openapi_extra=takes(SwitchGroup))
def put_group(controller: TheController, name: Name, body: JsonBody) -> Response:
    """Set the members of a group, which need not have connected yet. Its queries follow."""
    return outcome(service.set_group(controller, name, requests.check(SwitchGroup, body).dpids))


@router.delete("/groups/{name}")
def delete_group(controller: TheController, name: Name) -> Response:
    """Remove a group that no query applies to."""
    if name not in catalog.of(controller.store).network.groups:
        raise NotFound(f"there is no group named {name}")
    return outcome(service.set_group(controller, name, []))


@router.put("/ports/{dpid}", openapi_extra=takes(DeclaredPorts))
def put_ports(switch: TheSwitch, body: JsonBody) -> Response:
    """Declare ports as the edge or as links, whatever is discovered. Replaces earlier ones."""
    ports = requests.check(DeclaredPorts, body)
    if both := set(ports.edge) & set(ports.links):
        raise BadInput(f"port {min(both)} cannot be both the edge and a link")
    if wrong := [port for port in (*ports.edge, *ports.links) if not 1 <= port < 0xFF00]:
        raise BadInput(f"{wrong[0]} is not a port's number, which is from 1 to 65279")
    catalog.of(switch.store).network.links.declare(switch.dpid, ports.edge, ports.links)
    return outcome(install.install_on([switch]))
