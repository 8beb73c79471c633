"""evs replay"""

import sys
from collections.abc import Iterable, Iterator
from json.encoder import encode_basestring_ascii as quote
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from evs_tools.commands._output import print_warnings
from evs_tools.commands._query_files import compile_file
from evs_tools.errors import EvsError

if TYPE_CHECKING:
    from evs_tools.replay import Event
    from ryu_app.queries.compiler import Module


def _print(events: Iterable["Event"]) -> None:
    lines = [
        f'{{"stream": {"null" if stream is None else quote(stream)}, '
        f'"payload": {quote(payload.decode("utf-8", "surrogateescape"))}, '
        f'"from": "{source}", "to": "{destination}"}}\n'
        for stream, payload, source, destination in events
    ]
    sys.stdout.write("".join(lines))


def _pattern_sets(module: "Module", given: Iterable[str]) -> dict[str, bytes]:
    from evs_tools.commands._pattern_files import import_file
    from ryu_app.patterns.signature import encode

    files = {name: path for name, _, path in (each.partition("=") for each in given)}
    images = {}
    for name in {name for statement in module.statements for name in statement.pattern_sets}:
        if not files.get(name):
            raise EvsError(f"the rules use the pattern set {name}; add --patterns {name}=FILE")
        with open(files[name], "rb") as file:
            images[name] = encode(import_file(file))
    return images


def _warn(module: "Module", counters: Any) -> None:
    """Says where the replay may not have done what its user meant."""
    lines = {statement.name: statement.at.line for statement in module.statements}
    warnings = [
        f"no event at {each['name']} belongs to a source"
        f" ({each['uncovered']:,} were of other types, {each['non_events']:,} were not events)"
        for each in counters["listeners"]
        if not each["events"]
    ]
    warnings += [
        f"line {lines[each['name']]}: a full table kept out {each['overflowed']:,} events"
        for each in counters["statements"]
        if each.get("overflowed")
    ]
    warnings += [
        f"{each['unwritable']:,} events for {each['name']} did not fit their format"
        for each in counters["targets"]
        if each["unwritable"]
    ]
    print_warnings({"warnings": warnings})


@click.command()
@click.argument("rules", type=click.File("rb"))
@click.argument("capture", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option(
    "--patterns", multiple=True, metavar="NAME=FILE", help="A pattern set that the rules use."
)
def command(rules: BinaryIO, capture: str, patterns: tuple[str, ...]) -> None:
    """Run queries on a capture, through the real switch and on the capture's clock.

    Prints a JSON line for each event that comes out. Its `stream` is null if it went on its way."""
    from evs_tools.build import Variant, build
    from evs_tools.replay import IN, Clock, Replay, control, records

    module = compile_file(rules)
    pattern_sets = _pattern_sets(module, patterns)
    batches = records.batches(Path(capture), IN)
    if not (first := next(batches, None)):
        click.echo(f"warning: {capture} has no UDP packets", err=True)
        return
    with Replay(build(Variant.PATCHED)) as replay:
        for name, image in pattern_sets.items():
            control(replay.switch, "object/put", image, kind="patterns", name=name)
        replay.set_clock(records.RECORD.unpack_from(first)[0], Clock.START)
        replay.load([module])
        damage: list[EvsError] = []

        def readable() -> Iterator[bytes]:
            try:
                yield first
                yield from batches
            except EvsError as error:
                damage.append(error)

        sys.setswitchinterval(0.0002)  # Or the switch idles while its feeder waits for a turn.
        for events in replay.play(readable()):
            _print(events)
        replay.set_clock(0, Clock.END)
        _print(replay.collect())
        _warn(module, replay.counters())
    if damage:
        raise damage[0]
