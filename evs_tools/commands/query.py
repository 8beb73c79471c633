"""evs query"""

import time
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import quote

import click

from evs_tools.commands._api import dpid_option, json_option, print_json, with_client
from evs_tools.commands._output import print_table, print_warnings, printable
from evs_tools.commands._query_files import compile_file, default_name, located, read_queries

if TYPE_CHECKING:
    from evs_tools.client import Client

_POLL = 0.1  # Seconds.


@click.group()
def command() -> None:
    """Apply, explain and follow files of queries."""


def _path(*parts: str) -> str:
    return "/queries/" + "/".join(quote(part, safe="") for part in parts)


@command.command()
@click.argument("file", type=click.File("rb"))
@click.option("--name", help="What to store it as.  [default: the file's name]")
@click.option("--observe", is_flag=True, help="Only count what it would do to the traffic.")
@dpid_option
@click.option("--group", metavar="NAME", help="The switches of a group; see `evs network`.")
@json_option
@with_client
def apply(
    client: "Client",
    file: BinaryIO,
    name: str | None,
    observe: bool,
    dpid: int | None,
    group: str | None,
    as_json: bool,
) -> None:
    """Make FILE live as a whole, in place of what has its name, by default on every switch.

    Statements that have not changed keep their state. With --observe, the default name ends in
    ".observed", so that a draft runs beside the live file instead of replacing it."""
    from evs_tools.client import Rejected

    data, name = read_queries(file), name or default_name(file)[:54] + ".observed" * observe
    given = {"observe": observe, "dpid": dpid, "group": group}
    query = {key: value for key, value in given.items() if value is not None}
    try:
        reply = client.call("PUT", _path(name), params=query, content=data)
    except Rejected as error:
        raise located(file.name, str(error), data) from None
    if as_json:
        print_json(reply)
    else:
        print_warnings(reply)
        count = f"{reply['n_statements']:,} statement{'s' * (reply['n_statements'] != 1)}"
        click.echo(f"{name}: {count} {'observed' if observe else 'applied'}")


@command.command("explain")
@click.argument("file", type=click.File("rb"))
@json_option
def explain_(file: BinaryIO, as_json: bool) -> None:
    """Check FILE, and print the flows and the program that it becomes. Needs no controller."""
    from ryu_app.queries.plan import explain

    plan = explain(compile_file(file))
    if as_json:
        print_json(plan)
    else:
        click.echo("\n".join(["Flows:", *plan["flows"], ""]))
        click.echo(f"Program ({plan['program_bytes']:,} bytes):")
        print_table(plan["statements"])


@command.command("list")
@json_option
@with_client
def list_(client: "Client", as_json: bool) -> None:
    """List the files that are stored."""
    queries = client.get("/queries")
    if as_json:
        print_json(queries)
    else:
        print_table(queries, n_statements="statements", placement="switches")


@command.command()
@click.argument("name")
@click.option("--text", is_flag=True, help="Print the file itself.")
@json_option
@with_client
def show(client: "Client", name: str, text: bool, as_json: bool) -> None:
    """Print the counters of the file NAME."""
    status = client.get(_path(name))
    if as_json:
        print_json(status)
    elif text:
        click.echo(status["text"], nl=False)
    else:
        print_warnings(status)
        if status["observe"]:
            click.echo("Observed only: RESULTS counts what each statement would do.\n")
        print_table(status["sources"], name="source")
        click.echo()
        print_table(status["statements"])
        click.echo()
        print_table(status["streams"], name="stream")
        if len(status["switches"]) > 1:
            click.echo()
            print_table([each | {"dpid": str(each["dpid"])} for each in status["switches"]])


@command.command()
@click.argument("name")
@with_client
def delete(client: "Client", name: str) -> None:
    """Remove the file NAME, flushing its open windows."""
    print_warnings(client.delete(_path(name)))


@command.command()
@click.argument("name")
@click.argument("stream")
@click.option("--count", type=click.IntRange(1), help="Stop after this many datagrams.")
@json_option
@with_client
def watch(client: "Client", name: str, stream: str, count: int | None, as_json: bool) -> None:
    """Print what the switches send to STREAM, of the file NAME, from now on."""
    cursor, n_printed = "", 0
    while True:
        reply = client.get(_path(name, "streams", stream), cursor=cursor)
        if not cursor and reply["cursor"]:
            click.echo(f"watching {stream}", err=True)
        if reply["missed"]:
            click.echo(f"({reply['missed']:,} datagrams came too fast to show)", err=True)
        cursor = reply["cursor"]
        for datagram in reply["datagrams"]:
            if as_json:
                print_json(datagram)
            else:
                click.echo("\n".join(map(printable, datagram["payload"].splitlines())))
            if (n_printed := n_printed + 1) == count:
                return
        time.sleep(_POLL)
