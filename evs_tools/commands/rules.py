"""evs rules."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from evs_tools.commands._api import (
    EXIT_CODES,
    dpid_option,
    json_option,
    pick_switch,
    print_json,
    with_client,
)
from evs_tools.commands._files import read
from evs_tools.commands._output import print_table, print_warnings
from evs_tools.errors import EvsError
from ryu_app.errors import BadInput
from ryu_app.rules import body

if TYPE_CHECKING:
    from evs_tools.client import Client


@click.group(epilog=EXIT_CODES)
def command() -> None:
    """List, add and delete rules."""


@command.command("list", epilog=EXIT_CODES)
@dpid_option
@json_option
@with_client
def list_rules(client: "Client", dpid: int | None, as_json: bool) -> None:
    """List the stored rules, with their status and counters."""
    from evs_tools.operate import listing

    rules = client.get(f"/switches/{pick_switch(client, dpid)}/rules")
    if as_json:
        print_json(rules)
        return
    titles = "id", "table", "priority", "status", "packets", "passed", "dropped", "rule"
    rows = []
    for rule in rules:
        cells = [rule["id"], str(rule["rule"]["table_id"]), str(rule["rule"]["priority"])]
        cells += [rule["status"], rule["packets"], *(listing.verdicts(rule) or (None, None))]
        cells.append(f"{listing.match_text(rule)} -> {listing.actions_text(rule)}")
        rows.append(dict(zip(titles, cells, strict=True)))
    print_table(rows)
    print_warnings({"warnings": dict.fromkeys(rule["detail"] for rule in rules if rule["detail"])})


def _send(client: "Client", verb: str, files: Sequence[BinaryIO], dpid: int | None) -> Any:
    """Posts the rules in `files` as one batch. Returns their number and any warnings."""
    rules: list[dict[str, Any]] = []
    for file in files:
        try:
            content = body.parse(read(file, body.MAX_BATCH_BODY))
        except BadInput as error:
            raise EvsError(f"{file.name}: {error}") from None
        found = content if isinstance(content, list) else [content]
        if not found or not all(rule and isinstance(rule, dict) for rule in found):
            raise EvsError(f"{file.name}: expected a rule, as a JSON object, or a list of rules")
        rules += found
    if dpid is not None:
        rules = [rule | {"dpid": dpid} for rule in rules]
    elif not all("dpid" in rule for rule in rules):
        only = {"dpid": pick_switch(client, None)}
        rules = [only | rule for rule in rules]
    reply = client.post(f"/stats/flowentry/{verb}", rules if len(rules) > 1 else rules[0])
    return {"rules": len(rules), "warnings": reply["warnings"] if reply else []}


def _count(number: int) -> str:
    return f"{number} rule" + "s" * (number != 1)


@command.command(epilog=EXIT_CODES)
@click.argument("files", type=click.File("rb"), nargs=-1, required=True)
@dpid_option
@json_option
@with_client
def add(client: "Client", files: Sequence[BinaryIO], dpid: int | None, as_json: bool) -> None:
    """Add the rules in FILES: all of them, or none.

    A file ("-" for standard input) holds a body of POST /stats/flowentry/add, or a list of them.
    --dpid overrides theirs, and with one switch they need none."""
    outcome = _send(client, "add", files, dpid)
    if as_json:
        print_json(outcome)
        return
    click.echo(f"Added {_count(outcome['rules'])}")
    print_warnings(outcome)


@command.command(epilog=EXIT_CODES)
@click.argument("ids", nargs=-1)
@click.option("--file", "files", type=click.File("rb"), multiple=True, help="A file given to add.")
@click.option("--all", "everything", is_flag=True, help="Every flow, also those that others added.")
@dpid_option
@json_option
@with_client
def delete(
    client: "Client",
    ids: Sequence[str],
    files: Sequence[BinaryIO],
    everything: bool,
    dpid: int | None,
    as_json: bool,
) -> None:
    """Delete the rules with these IDS, as `evs rules list` shows them."""
    if bool(ids) + bool(files) + everything != 1:
        raise click.UsageError("give one of: IDS, --file, --all")
    if bad := [each for each in ids if not each.isalnum()]:
        raise click.UsageError(f"{bad[0]} is not a rule's ID; for a file, use --file")
    dpid = dpid if files else pick_switch(client, dpid)

    def stored() -> int:
        return sum(switch["rules"] for switch in client.get("/switches"))

    before = stored()
    if files:
        _send(client, "delete_strict", files, dpid)
    elif everything:
        client.delete(f"/stats/flowentry/clear/{dpid}")
    else:
        client.delete(f"/switches/{dpid}/rules/{','.join(ids)}")
    deleted = before - stored()
    if as_json:
        print_json({"rules": deleted})
    else:
        click.echo(f"Deleted {_count(deleted)}")


@command.command(epilog=EXIT_CODES)
@dpid_option
@json_option
@with_client
def repair(client: "Client", dpid: int | None, as_json: bool) -> None:
    """Put back stored rules that were changed on the switch."""
    outcome = client.post(f"/switches/{pick_switch(client, dpid)}/repair")
    if as_json:
        print_json(outcome)
    else:
        click.echo(f"Restored {_count(outcome['changes'])}")
