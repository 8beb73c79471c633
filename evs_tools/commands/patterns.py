"""evs patterns"""

from datetime import datetime
from typing import TYPE_CHECKING, Any, BinaryIO
from urllib.parse import quote

import click

from evs_tools.commands._api import dpid_option, json_option, pick_switch, print_json, with_client
from evs_tools.commands._output import printable
from evs_tools.commands._pattern_files import (
    import_file,
    import_options,
    read_patterns,
    show_import,
)

if TYPE_CHECKING:
    from evs_tools.client import Client


@click.group()
def command() -> None:
    """Manage the pattern sets of the vpatch actions."""


def _path(client: "Client", dpid: int | None, name: str = "") -> str:
    return f"/switches/{pick_switch(client, dpid)}/patterns/{quote(name, safe='')}".rstrip("/")


@command.command()
@click.argument("name")
@click.argument("file", type=click.File("rb"))
@import_options
@dpid_option
@json_option
@with_client
def load(
    client: "Client",
    name: str,
    file: BinaryIO,
    dpid: int | None,
    as_json: bool,
    variables: dict[str, str],
    **options: Any,
) -> None:
    """Add or replace the set NAME, from a plain list or from Snort or Suricata rules."""
    query = {**options, "var": [f"{variable}={ports}" for variable, ports in variables.items()]}
    data = read_patterns(file)
    report = client.call("PUT", _path(client, dpid, name), params=query, content=data)
    if as_json:
        print_json(report)
    else:
        uncovered = [(each["line"], each["sid"], each["reason"]) for each in report["uncovered"]]
        show_import(file.name, uncovered, report["notes"])
        click.echo(_describe(report))


@command.command("list")
@dpid_option
@json_option
@with_client
def list_(client: "Client", dpid: int | None, as_json: bool) -> None:
    """List the sets."""
    reports = client.get(_path(client, dpid))
    if as_json:
        print_json(reports)
    else:
        for report in reports:
            click.echo(_describe(report))


def _describe(report: dict[str, Any]) -> str:
    uncovered = f", {len(report['uncovered']):,} rules not covered" if report["uncovered"] else ""
    return f"{report['name']}: {report['signatures']:,} signatures{uncovered}"


@command.command()
@click.argument("name")
@click.option("--recent", is_flag=True, help="List the latest hits instead, newest first.")
@click.option("--limit", type=click.IntRange(0), default=20, show_default=True, help="Most lines.")
@dpid_option
@json_option
@with_client
def hits(
    client: "Client", name: str, recent: bool, limit: int, dpid: int | None, as_json: bool
) -> None:
    """Show how many packets each signature of a set has hit."""
    live = client.get(f"{_path(client, dpid, name)}/hits", limit=limit)
    if as_json:
        print_json(live)
        return
    for hit in live["recent" if recent else "hits"]:
        if recent:
            time = datetime.fromtimestamp(hit["time"]).isoformat(" ", "milliseconds")
            what = f"{time} {hit['protocol']} {hit['source']} > {hit['destination']}"
        else:
            what = f"{hit['packets']:>12,}"
        click.echo(f"{what} [{hit['id']}] {printable(hit['name'])}")


@command.command()
@click.argument("name")
@dpid_option
@with_client
def delete(client: "Client", name: str, dpid: int | None) -> None:
    """Delete a set that no rule and no query uses."""
    client.delete(_path(client, dpid, name))


@command.command("compile")
@click.argument("file", type=click.File("rb"))
@click.argument("image", type=click.File("wb", lazy=True))
@import_options
def compile_(file: BinaryIO, image: BinaryIO, **options: Any) -> None:
    """Write the IMAGE of a set, for a switch that has no EVS controller."""
    from ryu_app.patterns.signature import encode

    image.write(encode(import_file(file, **options)))
