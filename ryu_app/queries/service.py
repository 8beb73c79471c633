"""The stored queries, and their way to the switches.

A change is stored first. Whatever goes wrong after that, a switch gets what is stored when it next
connects."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import BadInput, Conflict, ControllerError, NotFound, Refused, Unavailable
from ryu_app.network import scouting
from ryu_app.network.network import Network
from ryu_app.openflow import objects
from ryu_app.openflow.session import Session
from ryu_app.queries import flows, linker, split_keys
from ryu_app.queries.compiler import Module, compile_module
from ryu_app.queries.linker import Listener, Program
from ryu_app.rules.compiler import Mod
from ryu_app.state import entries
from ryu_app.state.controller import Controller
from ryu_app.state.neighbors import Need
from ryu_app.state.store import Store
from ryu_app.state.switch import Switch

LOG = logging.getLogger(__name__)

MIGRATIONS = [
    """CREATE TABLE queries (name TEXT PRIMARY KEY, text TEXT NOT NULL, observes INTEGER NOT NULL,
        placement TEXT NOT NULL);"""
]
NAME = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}$"  # Of a file or a group.
EVERYWHERE = "all"
GROUP = "group:"

# All in seconds.
LAG = 2.0  # That a change waits for the next switch, once one has it.
FIRST_ANSWER = 28.0  # And more for the first, since a large program takes a while.
PROBE_WAIT = 0.1  # That a new switch has to find its links before it gets queries.
SEARCH_INTERVAL = 60.0  # Between searches for keys that enter at two switches.

Groups = Mapping[str, frozenset[int]]

_changing = threading.Lock()
_networks: dict[Store, Network] = {}
_stored: dict[Store, tuple["Query", ...]] = {}


class Query(NamedTuple):
    """A file of statements. `placement` is EVERYWHERE, GROUP and a name, or a datapath ID."""

    name: str
    text: str
    observes: bool = False
    placement: str = EVERYWHERE

    @property
    def module(self) -> Module:
        return _compile(self.name, self.text, bool(self.observes))

    def switches(self, groups: Groups) -> frozenset[int] | None:
        """Returns those that it applies to, or None for all."""
        if self.placement.startswith(GROUP):
            return groups.get(self.placement.removeprefix(GROUP), frozenset())
        return None if self.placement == EVERYWHERE else frozenset([int(self.placement)])

    def covers(self, dpid: int | None, groups: Groups) -> bool:
        chosen = self.switches(groups)
        return chosen is None or dpid in chosen

    def applies_to(self, switch: Switch) -> bool:
        return self.covers(switch.dpid, network_of(switch.store).groups)


_compile = lru_cache(256)(compile_module)
_CATCH_PROBES = entries.key_of(flows.CATCH_PROBES.mod())


def start(controller: Controller) -> None:
    _load(controller.store)
    _networks[controller.store] = Network(controller, _follow_links)
    _run_jobs(controller.store)
    threading.Thread(target=_search, args=[controller.store], name="keys", daemon=True).start()


def network_of(store: Store) -> Network:
    return _networks[store]


def _load(store: Store) -> None:
    with store.transaction() as db:
        rows = db.execute("SELECT * FROM queries ORDER BY name")
        _stored[store] = tuple(Query(*row) for row in rows)


def stored(store: Store) -> Sequence[Query]:
    return _stored[store]


def members(query: Query, store: Store) -> dict[int, Switch]:
    """Returns the switches that should run `query`, whether they are connected or not."""
    return {d: s for d, s in network_of(store).switches().items() if query.applies_to(s)}


def _run_jobs(store: Store) -> None:
    network_of(store).run(
        {
            (statement.name, statement.spans): partial(members, query, store)
            for query in stored(store)
            for statement in query.module.statements
            if statement.spans
        }
    )


def _search(store: Store) -> None:
    while True:
        time.sleep(SEARCH_INTERVAL)
        for query in stored(store):
            found = split_keys.search(query.module, members(query, store))
            for warning in split_keys.warnings(found):
                LOG.warning("%s: %s", query.name, warning)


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
    _load(store)


@lru_cache(16)
def _link(queries: tuple[Query, ...]) -> Program:
    return Program([query.module for query in queries])


def _program(switch: Switch) -> Program:
    return _link(tuple(query for query in stored(switch.store) if query.applies_to(switch)))


def _send_program(switch: Switch, session: Session, program: Program) -> None:
    connection = session.connection
    if program.listeners:
        image = program.image(switch.dpid, lambda address: switch.mac_of(str(address.ip)))
        if objects.digests(connection, linker.KIND).get(linker.NAME) != objects.digest(image):
            objects.put(connection, linker.KIND, linker.NAME, image)
    else:
        objects.delete(connection, linker.KIND, linker.NAME)


def _link_ports(switch: Switch, listener: Listener) -> list[int]:
    """Returns the ports behind which another switch listens at the same address."""
    network = network_of(switch.store)
    queries = [
        query
        for query in stored(switch.store)
        if any(source.address == listener.address for source in query.module.sources.values())
    ]
    # What is only observed elsewhere has yet to be acted on here.
    if any(not query.observes and query.applies_to(switch) for query in queries):
        queries = [query for query in queries if not query.observes]
    return network.links.ports(
        switch.dpid, lambda dpid: any(query.covers(dpid, network.groups) for query in queries)
    )


def _send_flows(switch: Switch, program: Program) -> None:
    network = network_of(switch.store)
    listed = flows.flows_of(program, partial(_link_ports, switch))
    listed += [flows.CATCH_PROBES] if network.is_plural else []
    wanted = {entries.key_of(mod): mod for mod in (flow.mod() for flow in listed)}
    held = {key: mod for key, mod in switch.entries.items() if mod.owner == flows.OWNER}
    mods = [mod for key, mod in wanted.items() if key not in held or held[key].body != mod.body]
    mods += [
        Mod(ofp.OFPT_FLOW_MOD, entries.removal(key).body, owner=flows.OWNER)
        for key in held.keys() - wanted.keys()
    ]
    if mods:
        switch.apply(mods, durable=False)
        if _CATCH_PROBES in wanted.keys() - held.keys():
            network.probe(switch.dpid, switch.online().connection)


def _follow_links(switch: Switch) -> None:
    with switch.lock:
        if (session := switch.session) and not session.no_events:
            _send_flows(switch, _program(switch))


def restore_program(switch: Switch, session: Session) -> None:
    """Gives a switch that is connecting its program, before it gets the flows that run it."""
    network_of(switch.store).welcome(switch, session)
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
    if session.no_events:
        return
    network, program = network_of(switch.store), _program(switch)
    if network.is_plural:
        if _CATCH_PROBES not in switch.entries:
            switch.apply([flows.CATCH_PROBES.mod()], durable=False)
        network.probe(switch.dpid, session.connection)
        if program.listeners and not network.links.found(switch.dpid):
            time.sleep(PROBE_WAIT)
    _send_flows(switch, program)


def _install(switch: Switch, sightings: Mapping[Need, scouting.Sighting]) -> list[str]:
    """Makes what is stored live on `switch`. Returns warnings."""
    with switch.lock:
        session = switch.session
        if not session or session.no_events:
            cause = session.no_events if session else "it gets the change when it connects"
            return [f"switch {switch.dpid} does not have the change: {cause}"]
        try:
            program = _program(switch)
            scouting.share(switch, {h: s for h, s in sightings.items() if h in program.hosts})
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


def _scout(switches: Sequence[Switch], sightings: dict[Need, scouting.Sighting]) -> None:
    """Adds to `sightings` the consumers of the switches that have the first one's program."""
    program, links = _program(switches[0]), network_of(switches[0].store).links
    alike = {switch.dpid: switch for switch in switches if _program(switch) is program}
    with suppress(ControllerError):  # Installing on that switch will say why.
        for need in program.hosts:
            if sighting := scouting.scout(need, program.hosts, flows.OWNER, alike, links):
                sightings[need] = sighting


def install_on(switches: Sequence[Switch]) -> list[str]:
    """Makes what is stored live, without waiting long for switches that lag. Returns warnings."""
    pool = ThreadPoolExecutor(len(switches) + 1, "queries")
    sightings: dict[Need, scouting.Sighting] = {}
    if len(switches) > 1:
        wait([pool.submit(_scout, switches, sightings)], LAG)
    futures = {pool.submit(_install, switch, sightings.copy()): switch for switch in switches}
    pool.shutdown(wait=False)
    pending, start = set(futures), time.monotonic()
    patience = None if len(switches) == 1 else LAG + FIRST_ANSWER
    while pending:
        done, pending = wait(pending, patience, FIRST_COMPLETED)
        if not done:
            break
        if any(futures[each].session for each in done):
            patience = max(LAG, time.monotonic() - start)
    warnings = []
    for future, switch in futures.items():
        late = [f"switch {switch.dpid} is slow; it gets the change when it answers"]
        warnings += late if future in pending else future.result()
    return list(dict.fromkeys(warnings))


def _check_together(queries: Sequence[Query], groups: Groups) -> None:
    """Raises BadInput if files that meet at some switch disagree."""
    named = {dpid for query in queries for dpid in query.switches(groups) or ()}
    for meeting in {tuple(q for q in queries if q.covers(d, groups)) for d in (*named, None)}:
        Program([query.module for query in meeting])


def check(controller: Controller, query: Query) -> None:
    """Raises the error that storing `query` would."""
    groups = network_of(controller.store).groups
    group = query.placement.removeprefix(GROUP)
    if group != query.placement and group not in groups:
        raise BadInput(f"there is no group named {group}; make it with `evs network group`")
    others = [each for each in stored(controller.store) if each.name != query.name]
    _check_together([*others, query], groups)
    if query.placement.isdigit() and (session := controller.switch(int(query.placement)).session):
        session.require_events()


def _expectations(query: Query, store: Store) -> list[str]:
    return [
        f"line {statement.at.line}: each switch expects every key, and reports those that enter "
        "elsewhere as silent; give each switch a file with its own keys"
        for statement in query.module.statements
        if statement.expects and len(members(query, store)) > 1
    ]


def _affected(controller: Controller, queries: Sequence[Query]) -> list[Switch]:
    """Returns the switches that `queries` apply to. One that is unpatched has to be named."""
    patched = network_of(controller.store).switches()
    return [
        switch
        for switch in controller.switches()
        for query in [next((each for each in queries if each.applies_to(switch)), None)]
        if query and (switch.dpid in patched or not patched or query.placement != EVERYWHERE)
    ]


def _spread(controller: Controller, switches: Sequence[Switch]) -> list[str]:
    """Installs on `switches`. That can move the edge, so the others follow."""
    network = network_of(controller.store)
    try:
        return install_on(switches)
    finally:
        _run_jobs(controller.store)
        for switch in set(network.switches().values()).difference(switches):
            network.refresh_soon(switch)


def change(controller: Controller, name: str, query: Query | None) -> list[str]:
    """Stores `query`, or with None deletes `name`, and makes that live. Returns warnings."""
    with _changing:
        if query:
            check(controller, query)
        else:
            find(controller.store, name)
        old = next((each for each in stored(controller.store) if each.name == name), None)
        _write(controller.store, name, query)
        switches = _affected(controller, [each for each in (query, old) if each])
        try:
            warnings = _spread(controller, switches)
        except ControllerError:
            _write(controller.store, name, old)
            _spread(controller, switches)
            raise
    if query and not switches:
        return ["no switch is connected; each gets it on joining"]
    return warnings + (_expectations(query, controller.store) if query else [])


def set_group(controller: Controller, name: str, dpids: Sequence[int]) -> list[str]:
    """Sets the members of a group, or with none deletes it. Returns warnings."""
    network = network_of(controller.store)
    with _changing:
        queries, old = stored(controller.store), network.groups.get(name, frozenset())
        users = [query.name for query in queries if query.placement == GROUP + name]
        if users and not dpids:
            raise Conflict(f"the query {users[0]} applies to this group; move or delete it first")
        _check_together(queries, network.groups | {name: frozenset(dpids)})
        network.set_group(name, dpids)
        switches = [s for s in controller.switches() if users and s.dpid in old ^ set(dpids)]
        try:
            return _spread(controller, switches)
        except ControllerError:
            network.set_group(name, old)
            _spread(controller, switches)
            raise
