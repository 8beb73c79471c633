"""Mistakes in a query, each with its place and a likely fix."""

from collections.abc import Iterable
from typing import NamedTuple

from ryu_app.errors import BadInput, show, suggest


class Place(NamedTuple):
    line: int
    column: int


def mistake(at: Place, message: str) -> BadInput:
    return BadInput(f"line {at.line}, column {at.column}: {message}")


def unknown_name(at: Place, what: str, name: str, known: Iterable[str], fix: str = "") -> BadInput:
    """`fix` is for when nothing in `known` is close, and there are none or too many to list."""
    fix = suggest(name, known) or fix
    return mistake(at, f"unknown {what} {show(name)}" + (f"; {fix}" if fix else ""))
