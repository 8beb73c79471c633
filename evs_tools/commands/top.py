"""evs top."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from evs_tools.commands._api import (
    EXIT_CODES,
    dpid_option,
    json_option,
    pick_switch,
    print_json,
    with_client,
)

if TYPE_CHECKING:
    from evs_tools.client import Client

_RATES = ("packets", "bytes", "passed", "dropped")
_HEADINGS = ("id", "status", "pkt/s", "pass/s", "drop/s", "match", "actions", "state")


def _frames(client: "Client", dpid: int, interval: float) -> Iterator[list[dict[str, Any]] | str]:
    """Yields the rules with their rates, busiest first; or why they cannot be had just now."""
    from evs_tools.client import Rejected, Unreachable
    from evs_tools.operate import listing

    before: dict[str, list[int | None]] = {}
    then = None
    while True:
        try:
            rules = client.get(f"/switches/{dpid}/rules", types=4)
        except (Rejected, Unreachable) as error:
            if then is None:
                raise
            yield error.message
        else:
            now = time.monotonic()
            counts = {
                rule["id"]: [
                    rule["packets"],
                    rule["bytes"],
                    *(listing.verdicts(rule) or [None] * 2),
                ]
                for rule in rules
            }
            if then is not None:
                for rule in rules:
                    pairs = zip(counts[rule["id"]], before.get(rule["id"], [0] * 4), strict=True)
                    rates = (_rate(new, old, now - then) for new, old in pairs)
                    rule["per_second"] = dict(zip(_RATES, rates, strict=True))
                yield sorted(rules, key=lambda rule: -(rule["per_second"]["packets"] or 0))
            before, then = counts, now
        time.sleep(interval)


def _rate(new: int | None, old: int | None, seconds: float) -> float | None:
    if new is None:
        return None
    # A counter that fell has started again from zero.
    return round((new - old if old and old <= new else new) / seconds, 1)


@click.command(epilog=EXIT_CODES)
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 3600),
    default=1.0,
    show_default=True,
    help="Seconds between updates.",
)
@click.option("--count", type=click.IntRange(1), help="Stop after this many updates.")
@dpid_option
@json_option
@with_client
def command(
    client: "Client", interval: float, count: int | None, dpid: int | None, as_json: bool
) -> None:
    """Watch each rule's rates and state, busiest first.

    With --json, each update is one line. Ctrl-C ends it."""
    from rich.console import Console, RenderableType
    from rich.live import Live
    from rich.text import Text

    from evs_tools.operate import listing

    def row(rule: dict[str, Any]) -> list[Any]:
        rates = [rule["per_second"][name] for name in ("packets", "passed", "dropped")]
        shown = [None if rate is None else f"{rate:,.0f}" for rate in rates]
        texts = (
            listing.match_text(rule, brief=True),
            listing.actions_text(rule),
            listing.state_text(rule),
        )
        return [rule["id"], rule["status"], *shown, *texts]

    def draw(frame: list[dict[str, Any]] | str, limit: int | None) -> RenderableType:
        if isinstance(frame, str):
            return Text(frame, "red")
        return listing.table(_HEADINGS, map(row, frame[:limit]))

    frames = itertools.islice(_frames(client, pick_switch(client, dpid), interval), count)
    console = Console()
    if not console.is_terminal:
        console.width = 200
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        live = None
        if console.is_terminal and not as_json:
            live = stack.enter_context(Live(console=console, auto_refresh=False))
        for frame in frames:
            if as_json:
                print_json({"error": frame} if isinstance(frame, str) else frame)
                continue
            view = draw(frame, console.height if live else None)
            if live:
                live.update(view, refresh=True)
            else:
                console.print(view)
