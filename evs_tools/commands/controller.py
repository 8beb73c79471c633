"""evs controller."""

import logging
from typing import Any

import click

from evs_tools.commands._api import FILE, json_option, print_json, token_option
from evs_tools.commands._service import gateway_option, listen_option, openflow_option, state_option
from evs_tools.errors import EvsError
from ryu_app.config import Config
from ryu_app.errors import StartupError


@click.command()
@listen_option
@openflow_option
@state_option
@token_option
@click.option("--tls-cert", type=FILE, help="Serve REST over TLS, with this certificate.")
@click.option("--tls-key", type=FILE, help="Its private key.")
@click.option("--openflow-cert", type=FILE, help="Serve OpenFlow over TLS, with this certificate.")
@click.option("--openflow-key", type=FILE, help="Its private key.")
@click.option("--openflow-ca", type=FILE, help="The CA that signed the switches' certificates.")
@gateway_option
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
