"""evs health."""

from typing import TYPE_CHECKING

import click

from evs_tools.commands._api import json_option, print_json, with_client

if TYPE_CHECKING:
    from evs_tools.client import Client


@click.command(epilog="Exit status: 0 healthy, 1 not, 2 bad usage, 3 no controller answers.")
@json_option
@with_client
def command(client: "Client", as_json: bool) -> None:
    """Check that switches are connected and hold their rules."""
    health = client.get("/health")
    if as_json:
        print_json(health)
    else:
        click.echo("\n".join([health["status"], *health["problems"]]))
    raise SystemExit(1 if health["problems"] else 0)
