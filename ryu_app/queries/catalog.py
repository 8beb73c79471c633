"""The stored files of queries, and the switches that each applies to."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property

from ryu_app.errors import NotFound
from ryu_app.network.network import Network
from ryu_app.queries.compiler import Module, compile_module
from ryu_app.queries.declarations import Address
from ryu_app.queries.linker import Program
from ryu_app.state.store import Store
from ryu_app.state.switch import Switch

MIGRATIONS = [
    """CREATE TABLE queries (name TEXT PRIMARY KEY, text TEXT NOT NULL, observes INTEGER NOT NULL,
        placement TEXT NOT NULL);"""
]
NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}$"  # Of a file or a group.
EVERYWHERE = "all"
GROUP = "group:"

Groups = Mapping[str, frozenset[int]]


@dataclass(frozen=True)
class Query:
    """A file of statements. `placement` is EVERYWHERE, GROUP and a name, or a datapath ID."""

    name: str
    text: str
    observes: bool = False
    placement: str = EVERYWHERE

    @cached_property
    def module(self) -> Module:
        return compile_module(self.name, self.text, bool(self.observes))

    @cached_property
    def addresses(self) -> set[Address]:
        return {source.address for source in self.module.sources.values()}

    @cached_property
    def expecting(self) -> list[str]:
        """The names of its statements with EXPECT."""
        return [statement.name for statement in self.module.statements if statement.expects]

    def switches(self, groups: Groups) -> frozenset[int] | None:
        """Returns those that it applies to, or None for all."""
        if self.placement.startswith(GROUP):
            return groups.get(self.placement.removeprefix(GROUP), frozenset())
        return None if self.placement == EVERYWHERE else frozenset([int(self.placement)])

    def covers(self, dpid: int | None, groups: Groups) -> bool:
        chosen = self.switches(groups)
        return chosen is None or dpid in chosen


class Catalog:
    """Any thread may call it, but calls of `write` must not overlap."""

    def __init__(self, store: Store, network: Network) -> None:
        self.network, self._store = network, store
        self._linking = threading.Lock()
        self._programs: dict[tuple[Query, ...], Program] = {}
        with store.transaction() as db:
            rows = db.execute("SELECT * FROM queries ORDER BY name")
            self.queries: Sequence[Query] = [Query(*row) for row in rows]

    def get(self, name: str) -> Query | None:
        return next((query for query in self.queries if query.name == name), None)

    def find(self, name: str) -> Query:
        if query := self.get(name):
            return query
        raise NotFound(f"there is no query named {name}")

    def write(self, name: str, query: Query | None) -> None:
        with self._store.transaction() as db:
            db.execute("DELETE FROM queries WHERE name = ?", [name])
            if query:
                db.execute("INSERT INTO queries VALUES (?, ?, ?, ?)", astuple(query))
        queries = [each for each in self.queries if each.name != name] + ([query] if query else [])
        self.queries, self._programs = sorted(queries, key=lambda each: each.name), {}

    def applies(self, query: Query, dpid: int) -> bool:
        return query.covers(dpid, self.network.groups)

    def at(self, dpid: int) -> tuple[Query, ...]:
        return tuple(query for query in self.queries if self.applies(query, dpid))

    def listening_at(self, address: Address) -> list[Query]:
        return [query for query in self.queries if address in query.addresses]

    def members(self, query: Query) -> dict[int, Switch]:
        """Returns the switches that should run `query`, whether they are connected or not."""
        return {d: s for d, s in self.network.switches().items() if self.applies(query, d)}

    def program(self, dpid: int) -> Program:
        programs, queries = self._programs, self.at(dpid)
        with self._linking:
            if queries not in programs:
                programs[queries] = Program([query.module for query in queries])
        return programs[queries]


_catalogs: dict[Store, Catalog] = {}


def open_for(store: Store, network: Network) -> Catalog:
    _catalogs[store] = Catalog(store, network)
    return _catalogs[store]


def of(store: Store) -> Catalog:
    return _catalogs[store]
