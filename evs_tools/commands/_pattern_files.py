"""The options of the commands that read pattern-set files."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from evs_tools.errors import EvsError

if TYPE_CHECKING:
    from ryu_app.patterns.signature import Signature

F = TypeVar("F", bound=Callable[..., Any])


def _variables(_context: click.Context, _option: object, values: Sequence[str]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"{value!r} is not NAME=PORTS")
    return dict(value.removeprefix("$").split("=", 1) for value in values)


def import_options(function: F) -> F:
    """Adds the parameters `format`, `nocase` and `variables`."""
    for option in (
        click.option(
            "--var",
            "variables",
            metavar="NAME=PORTS",
            multiple=True,
            callback=_variables,
            help="Define a port variable of the rules, such as HTTP_PORTS=80,8080.",
        ),
        click.option("-i", "--nocase", is_flag=True, help="Ignore case in every pattern."),
        click.option(
            "--format",
            type=click.Choice(["auto", "list", "rules"]),
            default="auto",
            help="A plain list, or IDS rules. By default the content decides.",
        ),
    ):
        function = option(function)
    return function


def import_file(source: str | Path, data: bytes, **options: Any) -> list["Signature"]:
    """Returns the signatures in a file, and prints the import's report."""
    from ryu_app.patterns.files import read_set
    from ryu_app.patterns.signature import PatternError

    try:
        imported = read_set(data, **options)
    except PatternError as error:
        raise EvsError(printable(f"{source}: {error}")) from error
    show_import(source, imported.uncovered, imported.notes)
    return imported.signatures


def show_import(
    source: str | Path, uncovered: Iterable[Sequence[Any]], notes: Iterable[str]
) -> None:
    """Prints an import's report on standard error."""
    for line, sid, reason in uncovered:
        rule = f"sid {sid} is " if sid else ""
        click.echo(printable(f"{source}:{line}: {rule}not covered: {reason}"), err=True)
    for note in notes:
        click.echo(printable(f"{source}: {note}"), err=True)


def printable(text: str) -> str:
    """Escapes what a terminal would act on."""
    return text if text.isprintable() else repr(text)[1:-1]
