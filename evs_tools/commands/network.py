"""evs network"""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import quote

import click

from evs_tools.commands._api import json_option, print_json, read_dpid, with_client
from evs_tools.commands._output import print_table, print_warnings

if TYPE_CHECKING:
    from evs_tools.client import Client


@click.group()
def command() -> None:
    """Group switches, and see or declare the links between them."""


@command.command()
@json_option
@with_client
def show(client: "Client", as_json: bool) -> None:
    """List the switches that can run queries, their groups, and the ports that are links."""
    network = client.get("/network")
    if as_json:
        print_json(network)
        return
    rows = []
    for switch in network["switches"]:
        found = [f"{link['port']}>{link['dpid']}" for link in switch["discovered"]]
        shown = {key: switch[key] for key in ("connected", "groups", "link_ports")}
        rows.append(
            {"dpid": str(switch["dpid"]), **shown, "found": found}
            | {"declared_edge": switch["declared"]["edge"]}
        )
    print_table(rows, found="port>switch")


def _dpids(ctx: click.Context, parameter: click.Parameter, texts: Sequence[str]) -> list[object]:
    return [read_dpid(ctx, parameter, text) for text in texts]


@command.command()
@click.argument("name")
@click.argument("dpids", nargs=-1, required=True, callback=_dpids)
@with_client
def group(client: "Client", name: str, dpids: list[int]) -> None:
    """Make the switches DPIDS the group NAME. They need not have connected yet."""
    path = f"/network/groups/{quote(name, safe='')}"
    print_warnings(client.call("PUT", path, json={"dpids": dpids}))


@command.command()
@click.argument("name")
@with_client
def ungroup(client: "Client", name: str) -> None:
    """Remove the group NAME."""
    print_warnings(client.delete(f"/network/groups/{quote(name, safe='')}"))


@command.command()
@click.argument("dpid", callback=read_dpid)
@click.option("--edge", type=int, multiple=True, metavar="PORT", help="Events enter here.")
@click.option("--link", type=int, multiple=True, metavar="PORT", help="They have entered before.")
@with_client
def ports(client: "Client", dpid: int, edge: tuple[int, ...], link: tuple[int, ...]) -> None:
    """Declare ports of the switch DPID, in place of earlier declarations. The rest are found."""
    print_warnings(client.call("PUT", f"/network/ports/{dpid}", json={"edge": edge, "links": link}))
