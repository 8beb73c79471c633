"""The error that reaches users as a message instead of a traceback."""

from click import ClickException


class EvsError(ClickException):
    """A failure whose message names the cause and, where there is one, the cure."""
