"""Resources that live beside the rules. Each is a module of its own and one entry here."""

from collections.abc import Sequence
from typing import NamedTuple

from fastapi import APIRouter

from ryu_app.state.switch import Prepare


class Extension(NamedTuple):
    """`migrations` are SQL scripts, run once each and in order: append, and never edit one.

    `prepare` runs whenever a switch connects, under its lock and before its flows are reconciled.
    If it raises a ControllerError, that is logged and the switch has to connect again.
    """

    name: str
    router: APIRouter
    migrations: Sequence[str] = ()
    prepare: Prepare | None = None


EXTENSIONS: list[Extension] = []
