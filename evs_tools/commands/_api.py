"""Options and helpers of the commands that talk to a controller."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evs_tools.errors import EvsError

if TYPE_CHECKING:
    from evs_tools.client import Client

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXIT_CODES = "Exit status: 0 done, 1 refused or failed, 2 bad usage, 3 no controller answers."


def read_token(path: Path | None) -> str | None:
    if not path:
        return None
    token = path.read_text("utf-8-sig", errors="replace").strip()
    if len(token) < 16 or not (token.isascii() and token.isprintable()):
        raise click.BadParameter(
            "a token is one line of at least 16 ASCII characters, as from `openssl rand -hex 24`"
        )
    return token


def read_dpid(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    try:
        if 0 <= (dpid := int(text, 0)) < 2**64:
            return dpid
    except ValueError:
        pass
    raise click.BadParameter("give 64 bits in decimal, or in hexadecimal after 0x")


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
token_option = click.option(
    "--token-file",
    "token",
    type=FILE,
    envvar="EVS_TOKEN_FILE",
    show_envvar=True,
    callback=lambda _, __, path: read_token(path),
    help="A file that holds the REST API's token.",
)
dpid_option = click.option(
    "--dpid", metavar="ID", callback=read_dpid, help="The switch, if there are several."
)


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that locate a controller, and passes the command a client first."""

    @click.option(
        "--url",
        default="http://127.0.0.1:8080",
        show_default=True,
        envvar="EVS_URL",
        show_envvar=True,
        help="The controller.",
    )
    @token_option
    @click.option(
        "--ca", type=FILE, envvar="EVS_CA", show_envvar=True, help="The CA to trust for https."
    )
    @functools.wraps(command)
    def wrapper(url: str, token: str | None, ca: Path | None, **options: Any) -> None:
        from evs_tools.client import Client

        with Client(url, token, ca) as client:
            command(client, **options)

    return wrapper


def pick_switch(client: "Client", dpid: int | None) -> int:
    """Returns `dpid`, or else that of the controller's only switch."""
    if dpid is not None:
        return dpid
    candidates = client.get("/stats/switches") or [each["dpid"] for each in client.get("/switches")]
    if not candidates:
        raise EvsError("no switch is connected; try `evs doctor`")
    if len(candidates) > 1:
        raise click.UsageError(f"choose a switch with --dpid: {', '.join(map(str, candidates))}")
    return int(candidates[0])


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))
