"""The stored queries, and their way to the switches.

A change is stored first. Whatever goes wrong after that, a switch gets what is stored when it next
connects."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import ControllerError, NotFound, Refused, Unavailable
from ryu_app.openflow import objects
from ryu_app.openflow.session import Session
from ryu_app.queries import flows, linker
from ryu_app.queries.compiler import Module, compile_module
from ryu_app.queries.linker import Program
from ryu_app.rules.compiler import Mod
from ryu_app.state import entries
from ryu_app.state.controller import Controller
from ryu_app.state.store import Store
from ryu_app.state.switch import Switch

LOG = logging.getLogger(__name__)

MIGRATIONS = [
    """CREATE TABLE queries (name TEXT PRIMARY KEY, text TEXT NOT NULL, observes INTEGER NOT NULL,
        placement TEXT NOT NULL);"""
]
EVERYWHERE = "all"

_changing = threading.Lock()


class Query(NamedTuple):
    """A file of statements. `placement` is EVERYWHERE, or a datapath ID in decimal."""

    name: str
    text: str
    observes: bool = False
    placement: str = EVERYWHERE

    @property
    def module(self) -> Module:
        return _compile(self.name, self.text, bool(self.observes))

    def applies_to(self, switch: Switch) -> bool:
        return self.placement in (EVERYWHERE, str(switch.dpid))


_compile = lru_cache(256)(compile_module)


def stored(store: Store) -> list[Query]:
    with store.transaction() as db:
        return [Query(*row) for row in db.execute("SELECT * FROM queries ORDER BY name")]


def find(store: Store, name: str) -> Query:
    for query in stored(store):
        if query.name == name:
            return query
    raise NotFound(f"there is no query named {name}")


def _write(store: Store, name: str, query: Query | None) -> None:
    with store.transaction() as db:
        db.execute("DELETE FROM queries WHERE name = ?", [name])
        if query:
            db.execute("INSERT INTO queries VALUES (?, ?, ?, ?)", query)


def _program(switch: Switch) -> Program:
    return Program([query.module for query in stored(switch.store) if query.applies_to(switch)])


def _send_program(switch: Switch, session: Session, program: Program) -> None:
    connection = session.connection
    if program.listeners:
        image = program.image(switch.dpid, lambda address: switch.mac_of(str(address.ip)))
        if objects.digests(connection, linker.KIND).get(linker.NAME) != objects.digest(image):
            objects.put(connection, linker.KIND, linker.NAME, image)
    else:
        objects.delete(connection, linker.KIND, linker.NAME)


def _send_flows(switch: Switch, program: Program) -> None:
    wanted = {entries.key_of(mod): mod for mod in (flow.mod() for flow in flows.flows_of(program))}
    held = {key: mod for key, mod in switch.entries.items() if mod.owner == flows.OWNER}
    mods = [mod for key, mod in wanted.items() if key not in held or held[key].body != mod.body]
    mods += [
        Mod(ofp.OFPT_FLOW_MOD, entries.removal(key).body, owner=flows.OWNER)
        for key in held.keys() - wanted.keys()
    ]
    if mods:
        switch.apply(mods)


def restore_program(switch: Switch, session: Session) -> None:
    """Gives a switch that is connecting its program, before it gets the flows that run it."""
    if not session.no_events:
        program = _program(switch)
        switch.follow(flows.OWNER, program.hosts, session)
        update_program(switch, session)


def update_program(switch: Switch, session: Session) -> None:
    try:
        if not session.no_events:
            _send_program(switch, session, _program(switch))
    except Refused as error:
        LOG.error("switch %d refused its queries: %s", switch.dpid, error)


def restore_flows(switch: Switch, session: Session) -> None:
    if not session.no_events:
        _send_flows(switch, _program(switch))


def _install(switch: Switch) -> list[str]:
    """Makes what is stored live on `switch`. Returns warnings."""
    with switch.lock:
        session = switch.session
        if not session or session.no_events:
            cause = session.no_events if session else "it gets the change when it connects"
            return [f"switch {switch.dpid} does not have the change: {cause}"]
        try:
            program = _program(switch)
            warnings = switch.follow(flows.OWNER, program.hosts)
            _send_program(switch, session, program)
            _send_flows(switch, program)
            names = {n for m in program.modules for s in m.statements for n in s.pattern_sets}
            missing = names and names - objects.digests(session.connection, "patterns").keys()
        except (Unavailable, NotFound) as error:
            session.connection.close()
            return [f"switch {switch.dpid} gets the change when it connects again: {error}"]
    warnings += [
        f"switch {switch.dpid} has no pattern set {name}; until it does, MATCHES selects nothing"
        for name in sorted(missing)
    ]
    return warnings


def _install_on(switches: Sequence[Switch]) -> list[str]:
    with ThreadPoolExecutor(64, "queries") as pool:
        return [warning for warnings in pool.map(_install, switches) for warning in warnings]


def check(controller: Controller, query: Query) -> None:
    """Raises the error that storing `query` would."""
    others = [each for each in stored(controller.store) if each.name != query.name]
    placements = {each.placement for each in others} if query.placement == EVERYWHERE else set()
    for placement in placements | {query.placement}:
        together = [each for each in others if each.placement in (EVERYWHERE, placement)]
        Program([each.module for each in (*together, query)])
    if query.placement != EVERYWHERE and (
        session := controller.switch(int(query.placement)).session
    ):
        session.require_events()


def change(controller: Controller, name: str, query: Query | None) -> list[str]:
    """Stores `query`, or with None deletes `name`, and makes that live. Returns warnings."""
    with _changing:
        if query:
            check(controller, query)
        else:
            find(controller.store, name)
        old = next((each for each in stored(controller.store) if each.name == name), None)
        _write(controller.store, name, query)
        versions = [each for each in (old, query) if each]
        switches = [s for s in controller.switches() if any(q.applies_to(s) for q in versions)]
        try:
            warnings = _install_on(switches)
        except ControllerError:
            _write(controller.store, name, old)
            _install_on(switches)
            raise
    return (
        warnings if switches or not query else ["no switch is connected; each gets it on joining"]
    )
