"""evs scan"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from evs_tools.commands._output import printable
from evs_tools.commands._pattern_files import import_file, import_options
from evs_tools.errors import EvsError

if TYPE_CHECKING:
    from evs_tools.scan import Hit, Report


@click.command()
@click.option(
    "--patterns",
    "files",
    type=click.File("rb"),
    multiple=True,
    required=True,
    help="A list with one pattern a line, or Snort or Suricata rules. May be repeated.",
)
@import_options
@click.option("--count", is_flag=True, help="Print only the number of packets with a hit.")
@click.option("--summary", is_flag=True, help="Print only totals, and packets by signature.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")
@click.argument(
    "captures",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path),
    nargs=-1,
    required=True,
)
def command(
    files: tuple[BinaryIO, ...],
    count: bool,
    summary: bool,
    as_json: bool,
    captures: tuple[Path, ...],
    **options: Any,
) -> None:
    """Run the switch's payload matcher on pcap and pcapng files.

    Prints each packet that a signature hits. For an IDS rule, a hit is a candidate for the IDS,
    and does not mean that the rule would fire. A capture named - is standard input.
    """
    from evs_tools.scan import scan
    from ryu_app.patterns.signature import PatternError, check_size

    if count and summary:
        raise click.UsageError("--count and --summary exclude each other")
    signatures = [s for file in files for s in import_file(file, **options)]
    try:
        check_size(signatures)
    except PatternError as error:
        raise EvsError(f"the files are one set, and {error}") from None

    on_hit = None if count or summary else _print_json if as_json else _print_hit
    report = scan(signatures, captures, on_hit)
    if count:
        click.echo(report.totals["hit"])
    elif summary:
        click.echo(json.dumps(_as_object(report)) if as_json else _as_text(report))
    if cut := report.totals["cut_short"]:
        click.echo(f"packets captured only in part, and scanned as far as they go: {cut}", err=True)
    if report.damage:
        raise EvsError(report.damage)


def _print_hit(hit: "Hit") -> None:
    packet = f"{hit.capture}:{hit.packet} {hit.protocol} {hit.source} > {hit.destination}"
    for signature in hit.signatures:
        sys.stdout.write(f"{packet} [{signature.id}] {printable(signature.name)}\n")


def _print_json(hit: "Hit") -> None:
    signatures = [{"id": signature.id, "name": signature.name} for signature in hit.signatures]
    print(json.dumps({**hit._asdict(), "capture": str(hit.capture), "signatures": signatures}))


def _as_object(report: "Report") -> dict[str, Any]:
    signatures = [
        {"id": s.id, "name": s.name, "packets": n} for s, n in report.packets_by_signature
    ]
    return {**report.totals, "signatures": signatures}


def _as_text(report: "Report") -> str:
    totals = report.totals
    lines = [
        f"{totals['hit']:,} of {totals['packets']:,} packets hit "
        f"({totals['hit'] / max(totals['packets'], 1):.1%}); {totals['with_payload']:,} have a "
        f"payload; {totals['unjudged']:,} are fragments, or neither UDP nor TCP",
        f"TCP: {totals['gaps']:,} gaps, {totals['reordered']:,} segments late or repeated, "
        f"{totals['evicted']:,} streams evicted",
    ]
    lines += [f"{n:>10,} [{s.id}] {printable(s.name)}" for s, n in report.packets_by_signature]
    return "\n".join(lines)
