"""Options of the commands that run the controller or the switch as a service."""

import ipaddress
from pathlib import Path

import click
import platformdirs

from ryu_app.config import Address, Gateway


def _gateway(text: str) -> Gateway:
    if "/" not in text:
        raise ValueError(f"add the length of the local subnet's prefix, as in {text}/24")
    return ipaddress.ip_interface(text)


listen_option = click.option(
    "--listen",
    type=Address.parse,
    default="127.0.0.1:8080",
    show_default=True,
    metavar="HOST:PORT",
    help="The REST API. Any address but loopback needs --token-file.",
)
openflow_option = click.option(
    "--openflow",
    type=Address.parse,
    default="127.0.0.1:6653",
    show_default=True,
    metavar="HOST:PORT",
    help="Where switches connect.",
)
state_option = click.option(
    "--state",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=lambda: platformdirs.user_state_path("evs"),
    show_default="~/.local/state/evs",
    envvar="EVS_STATE",
    show_envvar=True,
    help="The directory of the stored rules, and of the files of `evs up`.",
)
gateway_option = click.option(
    "--gateway",
    "gateways",
    type=_gateway,
    multiple=True,
    metavar="ADDRESS/LENGTH",
    help="The router for redirects to hosts outside its subnet. Repeatable.",
)
