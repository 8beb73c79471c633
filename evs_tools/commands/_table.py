"""The options that turn a user's table into events."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from evs_tools import readings

CSV_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def table_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command the parameters of event_rows(), apart from the path."""
    for option in (
        click.option("--encoding", default="utf-8-sig", help="The file's.  [default: UTF-8]"),
        click.option(
            "--decimal",
            type=click.Choice([".", ","]),
            help="The decimal mark, where the file leaves it in doubt.",
        ),
        click.option("--type", "type_", help="The events' type.  [default: the column's name]"),
        click.option(
            "--column",
            "columns",
            multiple=True,
            metavar="NAME",
            help="The column for attr1; given again, for attr2.  "
            "[default: temperature, temp, value, or the only one with numbers]",
        ),
    ):
        function = option(function)
    return function


def event_rows(
    path: Path, columns: tuple[str, ...], type_: str | None, decimal: str | None, encoding: str
) -> list[str]:
    """Returns "type,attr1,attr2" for each reading."""
    if len(columns) > 2:
        raise click.UsageError("an event has two attributes, so --column can be given twice")
    if type_ is not None and not re.fullmatch(r"[\w.:/-]{1,255}", type_, re.ASCII):
        raise click.UsageError("--type takes 1 to 255 letters, digits and any of _.:/-")
    first, *rest = readings.read(path, columns, encoding, decimal)
    name = type_ or "_".join(re.findall(r"\w+", first.name.upper(), re.ASCII))[:255] or "VALUE"
    seconds = rest[0].values if rest else [""] * len(first.values)
    return [f"{name},{a},{b}" for a, b in zip(first.values, seconds, strict=True)]
