"""How the commands print text that users gave, warnings and tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import click


def printable(text: str) -> str:
    """Escapes what a terminal would act on."""
    return text if text.isprintable() else repr(text)[1:-1]


def print_warnings(reply: Mapping[str, Any]) -> None:
    for warning in reply["warnings"]:
        click.echo(f"warning: {warning}", err=True)


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, list):
        return printable(", ".join(map(str, value)))
    if isinstance(value, bool):
        return "yes" if value else ""
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def print_table(rows: Sequence[Mapping[str, Any]], **titles: str) -> None:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines = [[titles.get(key, key).upper() for key in keys]]
    lines += [[_cell(row.get(key, "")) for key in keys] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    if rows:
        widths[-1] = 0
        click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
