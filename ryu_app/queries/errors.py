"""Mistakes in a query, each with its place and a likely fix."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple

from ryu_app.errors import BadInput, show


class Place(NamedTuple):
    line: int
    column: int


def mistake(at: Place, message: str) -> BadInput:
    return BadInput(f"line {at.line}, column {at.column}: {message}")


def closest(name: str, known: Iterable[str]) -> str | None:
    names = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name[:60].lower(), names, n=1)
    return names[close[0]] if close else None


def unknown_name(at: Place, what: str, name: str, known: Iterable[str], fix: str = "") -> BadInput:
    """`fix` is for when nothing in `known` is close, and there are none or too many to list."""
    names = list(known)
    if close := closest(name, names):
        fix = f'did you mean "{close}"?'
    elif 0 < len(names) <= 16:
        fix = "use one of " + ", ".join(names)
    return mistake(at, f"unknown {what} {show(name)}" + (f"; {fix}" if fix else ""))
