"""Errors that reach users as a message instead of a traceback."""

from click import ClickException


class EvsError(ClickException):
    """A failure whose message names the cause and, where there is one, the cure."""


class MissingInput(EvsError):
    """An optional input is not there. `python -m experiments all` skips what needs it."""
