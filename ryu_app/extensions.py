"""Resources that live beside the rules. Each is a module of its own and one entry here."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fastapi import APIRouter

from ryu_app.api import network, patterns, queries
from ryu_app.network.network import MIGRATIONS
from ryu_app.queries import catalog, install, service
from ryu_app.state import pattern_sets
from ryu_app.state.controller import Controller
from ryu_app.state.switch import Hook


class Extension(NamedTuple):
    """`migrations` are SQL scripts, run once each and in order: append, and never edit one.

    The hooks run under a switch's lock. When it connects, `prepare` runs before its flows are
    reconciled, and `ready` after that, when `Switch.apply` works. `hosts_moved` runs when a host
    given to `Switch.follow` has a new MAC address. If a hook raises a ControllerError, that is
    logged and the switch has to connect again.
    """

    name: str
    router: APIRouter
    migrations: Sequence[str] = ()
    prepare: Hook | None = None
    ready: Hook | None = None
    hosts_moved: Hook | None = None
    start: Callable[[Controller], None] | None = None  # Runs before any switch connects.


EXTENSIONS: list[Extension] = [
    Extension("patterns", patterns.router, pattern_sets.MIGRATIONS, pattern_sets.restore),
    Extension(
        "queries",
        queries.router,
        catalog.MIGRATIONS,
        prepare=install.restore_program,
        ready=install.restore_flows,
        hosts_moved=install.update_program,
        start=service.start,
    ),
    Extension("network", network.router, MIGRATIONS),
]
