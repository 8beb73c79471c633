"""Failures that a user can act on. Each becomes an HTTP reply of the form {"error": cause}."""

import difflib
import json
from collections.abc import Iterable
from typing import Self


class ControllerError(Exception):
    status = 500

    def at(self, place: str) -> Self:
        """Returns this error with its place in the request put before the message."""
        return type(self)(f"{place}: {self}")


class BadInput(ControllerError):
    status = 400


class Refused(ControllerError):
    """The switch refused a request, and changed nothing."""

    status = 400


class NotFound(ControllerError):
    status = 404


class Conflict(ControllerError):
    status = 409


class TooLarge(ControllerError):
    status = 413


class Unavailable(ControllerError):
    """The switch went away or stopped answering, or the store cannot be written."""

    status = 503


class StartupError(Exception):
    """The controller cannot start as it is configured."""


def show(value: object) -> str:
    """Quotes a value from a request, cut to a length that suits a message."""
    text = json.dumps(value, default=str)
    return text if len(text) <= 60 else text[:57] + "..."


def closest(name: str, known: Iterable[str]) -> str | None:
    names = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name[:60].lower(), names, n=1)
    return names[close[0]] if close else None


def suggest(name: str, known: Iterable[str]) -> str:
    """Returns the likely fix for a name that is not among `known`, if there is one."""
    if close := closest(name, names := list(known)):
        return f'did you mean "{close}"?'
    return "use one of " + ", ".join(names) if 0 < len(names) <= 16 else ""


def unknown(what: str, name: object, known: Iterable[str]) -> BadInput:
    fix = suggest(str(name), known) or "/openapi.json lists the names"
    return BadInput(f"unknown {what} {show(name)}; {fix}")
