"""Gives switches the program and the flows of the stored queries."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import NotFound, Refused, Unavailable
from ryu_app.network import asking
from ryu_app.openflow import objects
from ryu_app.openflow.session import Session
from ryu_app.openflow.wire import Message
from ryu_app.queries import catalog, edge, flows, linker
from ryu_app.queries.flow_mods import mod_of
from ryu_app.queries.linker import Program
from ryu_app.rules.compiler import Mod
from ryu_app.state import entries
from ryu_app.state.switch import Switch

LOG = logging.getLogger(__name__)

LAG = 2.0  # Seconds that a change waits for the next switch, once one has it.
FIRST_ANSWER = 28.0  # And more for the first, since a large program takes a while.

_CATCH_PROBES = entries.key_of(mod_of(edge.CATCH_PROBES))


def _program(switch: Switch) -> Program:
    return catalog.of(switch.store).program(switch.dpid)


def _tell_company(switch: Switch, session: Session) -> None:
    """Tells each statement with EXPECT whether its keys may enter at other switches."""
    stored = catalog.of(switch.store)
    for query in stored.at(switch.dpid):
        shared = bool(query.expecting) and len(stored.members(query)) > 1
        for name in query.expecting:
            session.connection.send(asking.question(name, f"shared {shared:d}", quiet=True))


def _send_program(switch: Switch, session: Session, program: Program) -> None:
    connection = session.connection
    if program.listeners:
        image = program.image(switch.dpid, lambda address: switch.mac_of(str(address.ip)))
        if objects.digests(connection, linker.KIND).get(linker.NAME) != objects.digest(image):
            objects.put(connection, linker.KIND, linker.NAME, image)
        _tell_company(switch, session)
    else:
        objects.delete(connection, linker.KIND, linker.NAME)
    switch.faults.pop(flows.OWNER, None)


def _flow_changes(switch: Switch, program: Program) -> list[Mod]:
    own = edge.Edge(catalog.of(switch.store), switch, program)
    wanted = {entries.key_of(mod): mod for mod in map(mod_of, flows.flows_of(program) + own.flows)}
    held = {key: mod for key, mod in switch.entries.items() if mod.owner == flows.OWNER}
    mods = [mod for key, mod in wanted.items() if key not in held or held[key].body != mod.body]
    return mods + [
        Mod(ofp.OFPT_FLOW_MOD, entries.removal(key).body, owner=flows.OWNER)
        for key in held.keys() - wanted.keys()
    ]


def _send_flows(switch: Switch, session: Session, program: Program) -> None:
    has_probed = switch.ready and _CATCH_PROBES in switch.entries
    if mods := _flow_changes(switch, program):
        switch.apply(mods, durable=False)
    if _CATCH_PROBES in switch.entries and not has_probed:
        catalog.of(switch.store).network.discovery.probe(switch.dpid, session.connection)


def follow_network(switch: Switch) -> None:
    """Brings a switch into line with the other switches, and with its links to them."""
    with switch.lock:
        if (session := switch.session) and not session.no_events:
            _tell_company(switch, session)
            _send_flows(switch, session, _program(switch))


def restore_program(switch: Switch, session: Session) -> None:
    """Gives a switch that is connecting its program, and has the flows that run it come with the
    rest, so that no event passes unseen."""
    network = catalog.of(switch.store).network
    network.welcome(switch, session)
    if session.no_events:
        return
    program = _program(switch)
    switch.follow(flows.OWNER, program.hosts, session)
    update_program(switch, session)
    if network.discovery.is_plural and program.listeners and not network.links.found(switch.dpid):
        session.send_each([Message(ofp.OFPT_FLOW_MOD, mod_of(edge.CATCH_PROBES).body)])
        network.discovery.introduce(switch, session.connection)
    switch.stage(_flow_changes(switch, program))


def update_program(switch: Switch, session: Session) -> None:
    try:
        if not session.no_events:
            _send_program(switch, session, _program(switch))
    except Refused as error:
        LOG.error("switch %d refused its queries: %s", switch.dpid, error)
        switch.faults[flows.OWNER] = f"it does not run the stored queries: {error}"


def restore_flows(switch: Switch, session: Session) -> None:
    if not session.no_events:
        _send_flows(switch, session, _program(switch))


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
            _send_flows(switch, session, program)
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


def install_on(switches: Sequence[Switch]) -> list[str]:
    """Makes what is stored live, without waiting long for switches that lag. Returns warnings."""
    pool = ThreadPoolExecutor(len(switches) or 1, "queries")
    futures = {pool.submit(_install, switch): switch for switch in switches}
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
