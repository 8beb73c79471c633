"""evs controller."""

import ipaddress
import logging
from pathlib import Path
from typing import Any

import click
import platformdirs

from evs_tools.commands._api import FILE, json_option, print_json, token_option
from evs_tools.errors import EvsError
from ryu_app.config import Address, Config, Gateway
from ryu_app.errors import StartupError


def _gateway(text: str) -> Gateway:
    if "/" not in text:
        raise ValueError(f"add the length of the local subnet's prefix, as in {text}/24")
    return ipaddress.ip_interface(text)


@click.command()
@click.option(
    "--listen",
    type=Address.parse,
    default="127.0.0.1:8080",
    show_default=True,
    metavar="HOST:PORT",
    help="The REST API. Any address but loopback needs --token-file.",
)
@click.option(
    "--openflow",
    type=Address.parse,
    default="127.0.0.1:6653",
    show_default=True,
    metavar="HOST:PORT",
    help="Where switches connect.",
)
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    default=lambda: platformdirs.user_state_path("evs"),
    show_default="~/.local/state/evs",
    help="Where rules are stored.",
)
@token_option
@click.option("--tls-cert", type=FILE, help="Serve REST over TLS, with this certificate.")
@click.option("--tls-key", type=FILE, help="Its private key.")
@click.option("--openflow-cert", type=FILE, help="Serve OpenFlow over TLS, with this certificate.")
@click.option("--openflow-key", type=FILE, help="Its private key.")
@click.option("--openflow-ca", type=FILE, help="The CA that signed the switches' certificates.")
@click.option(
    "--gateway",
    "gateways",
    type=_gateway,
    multiple=True,
    metavar="ADDRESS/LENGTH",
    help="The router for redirects to hosts outside its subnet. Repeatable.",
)
@click.option(
    "--app",
    "apps",
    multiple=True,
    metavar="MODULE",
    help="An os-ken app to run too: a module's name or a file. Repeatable.",
)
@click.option(
    "--default-flow/--no-default-flow",
    default=True,
    help="Whether what no rule matches is forwarded with NORMAL, as it is by default.",
)
@json_option
def command(as_json: bool, **settings: Any) -> None:
    """Run the controller."""
    from ryu_app import server

    def announce(rest: str, openflow: str) -> None:
        if as_json:
            print_json({"rest": rest, "openflow": openflow})
        else:
            click.echo(f"REST on {rest}, OpenFlow on {openflow}, rules in {settings['state']}")

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("os_ken").setLevel(logging.WARNING)
    try:
        server.run(Config(**settings), announce)
    except StartupError as error:
        raise EvsError(str(error)) from None
