"""evs demo"""

import json
from pathlib import Path
from typing import Any, TextIO

import click

from evs_tools.commands._table import CSV_FILE, event_rows, table_options
from evs_tools.errors import EvsError


@click.command()
@click.option("--csv", "file", type=CSV_FILE, help="Send these readings, not the built-in ones.")
@table_options
@click.option(
    "--gate",
    "gates",
    multiple=True,
    help="A gate as ovs-ofctl writes it, such as set_min:30 or mov_max:20; may be repeated.  "
    "[default: set_min, for the highest tenth]",
)
@click.option(
    "--ports",
    type=click.Choice(["afxdp", "afpacket"]),
    help="The kind of port.  [default: afxdp, where the kernel has it]",
)
@click.option("--rate", type=click.IntRange(1, 10**9), help="Events a second.")
@click.option(
    "--output",
    type=click.File("w", encoding="utf-8", lazy=True),
    help="Write the delivered events to this file.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    file: Path | None,
    gates: tuple[str, ...],
    ports: str | None,
    rate: int | None,
    output: TextIO | None,
    as_json: bool,
    **table: Any,
) -> None:
    """Filter and redirect sensor readings inside the switch.

    Starts three hosts, the switch and the controller in network namespaces of their own, POSTs
    a rule, sends the readings, and checks what arrives against an independent calculation.
    Needs root. The switch is built first if need be.
    """
    from evs_tools import demo, process

    if not file and (table["columns"] or table["type_"] or table["decimal"]):
        raise click.UsageError("--column, --type and --decimal need --csv")
    if file and output and Path(output.name).resolve() == file.resolve():
        raise click.UsageError("--output would overwrite the input")
    rows = event_rows(file, **table) if file else demo.built_in_rows()
    process.require_root("the demo")
    summary, delivered = demo.run(rows, gates, ports, rate)

    click.echo(json.dumps(summary) if as_json else _as_text(summary))
    if output:
        output.writelines(f"{event}\n" for event in delivered)
    if summary["wrong"] or summary["reached_broker"]:
        raise EvsError("the switch did not do what the rule says")
    if summary["lost"]:
        raise EvsError("this machine lost events at that rate; try a lower --rate")


def _as_text(summary: dict[str, Any]) -> str:
    lines = [
        "",
        "Events sent         {sent:>9,}",
        "Delivered           {delivered:>9,}   (an independent calculation selects {selected:,})",
        "Filtered            {filtered:>9,}",
        "Lost                {lost:>9,}",
        "Reached the broker  {reached_broker:>9,}",
        "Wrong verdicts      {wrong:>9,}",
    ]
    if summary["p50_us"] is not None:
        lines.append("Latency, median     {p50_us:>9,.1f} µs   (99th percentile {p99_us:,.1f} µs)")
    return "\n".join(lines).format(**summary)
