"""The options of the commands that read pattern-set files."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

import click

from evs_tools.commands._files import read
from evs_tools.commands._output import printable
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


def read_patterns(file: BinaryIO) -> bytes:
    from ryu_app.patterns.files import MAX_FILE

    return read(file, MAX_FILE)


def import_file(file: BinaryIO, **options: Any) -> list["Signature"]:
    """Returns the signatures in a file, and prints the import's report."""
    from evs_tools.scan.imports import import_set
    from ryu_app.patterns.signature import PatternError

    try:
        imported = import_set(read_patterns(file), **options)
    except PatternError as error:
        raise EvsError(printable(f"{file.name}: {error}")) from error
    show_import(file.name, imported.uncovered, imported.notes)
    return imported.signatures


def show_import(source: str, uncovered: Iterable[Sequence[Any]], notes: Iterable[str]) -> None:
    """Prints an import's report on standard error."""
    for line, sid, reason in uncovered:
        rule = f"sid {sid} is " if sid else ""
        click.echo(printable(f"{source}:{line}: {rule}not covered: {reason}"), err=True)
    for note in notes:
        click.echo(printable(f"{source}: {note}"), err=True)
