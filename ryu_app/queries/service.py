"""Changes to the stored queries, and to the groups that they apply to.

A change is stored first. Whatever goes wrong after that, a switch gets what is stored when it next
connects."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

from ryu_app.errors import BadInput, Conflict, ControllerError
from ryu_app.network.jobs import Members
from ryu_app.network.network import Network, Plan
from ryu_app.network.spans import RollCall
from ryu_app.queries import catalog, install, split_keys
from ryu_app.queries.catalog import EVERYWHERE, GROUP, Catalog, Groups, Query
from ryu_app.queries.linker import Program
from ryu_app.state.controller import Controller
from ryu_app.state.switch import Switch

MAX_FILES = 256
MAX_GROUPS = 256

_changing = threading.Lock()


def start(controller: Controller) -> None:
    stored = catalog.open_for(controller.store, Network(controller, install.follow_network))
    _run_jobs(stored)
    threading.Thread(
        target=split_keys.keep_searching, args=[stored], name="keys", daemon=True
    ).start()


def _run_jobs(stored: Catalog) -> None:
    plans: dict[str, tuple[Plan, Members]] = {}
    for query in stored.queries:
        members = partial(stored.members, query)
        plans |= dict.fromkeys(query.expecting, (RollCall(query.name), members))
        plans |= {
            each.name: (each.spans, members) for each in query.module.statements if each.spans
        }
    stored.network.run(plans)


def _check_together(queries: Sequence[Query], groups: Groups) -> None:
    """Raises BadInput if files that meet at some switch disagree."""
    named = {dpid for query in queries for dpid in query.switches(groups) or ()}
    for meeting in {tuple(q for q in queries if q.covers(d, groups)) for d in (*named, None)}:
        Program([query.module for query in meeting])


def check(controller: Controller, query: Query) -> None:
    """Raises the error that storing `query` would."""
    stored = catalog.of(controller.store)
    groups, group = stored.network.groups, query.placement.removeprefix(GROUP)
    if group != query.placement and group not in groups:
        raise BadInput(f"there is no group named {group}; make it with `evs network group`")
    others = [each for each in stored.queries if each.name != query.name]
    if len(others) >= MAX_FILES:
        raise Conflict(
            f"the controller stores at most {MAX_FILES} files of queries; join some, or delete one"
        )
    _check_together([*others, query], groups)
    if query.placement.isdigit() and (session := controller.switch(int(query.placement)).session):
        session.require_events()


def _affected(stored: Catalog, queries: Sequence[Query]) -> list[Switch]:
    """Returns the switches that `queries` apply to. One that is unpatched has to be named."""
    patched = stored.network.switches()
    return [
        switch
        for switch in stored.network.controller.switches()
        if any(
            stored.applies(query, switch.dpid)
            and (switch.dpid in patched or not patched or query.placement != EVERYWHERE)
            for query in queries
        )
    ]


def _spread(stored: Catalog, switches: Sequence[Switch]) -> list[str]:
    """Installs on `switches`. That can move the edge, so the others follow."""
    try:
        return install.install_on(switches)
    finally:
        _run_jobs(stored)
        for switch in set(stored.network.switches().values()).difference(switches):
            stored.network.discovery.refresh_soon(switch)


def _spread_or(undo: Callable[[], None], stored: Catalog, switches: Sequence[Switch]) -> list[str]:
    try:
        return _spread(stored, switches)
    except ControllerError:
        undo()
        _spread(stored, switches)
        raise


def change(controller: Controller, name: str, query: Query | None) -> list[str]:
    """Stores `query`, or with None deletes `name`, and makes that live. Returns warnings."""
    stored = catalog.of(controller.store)
    with _changing:
        old = stored.get(name) if query else stored.find(name)
        if query:
            check(controller, query)
        stored.write(name, query)
        switches = _affected(stored, [each for each in (query, old) if each])
        warnings = _spread_or(partial(stored.write, name, old), stored, switches)
    if query and not switches:
        return ["no switch is connected; each gets it on joining"]
    return warnings


def set_group(controller: Controller, name: str, dpids: Sequence[int]) -> list[str]:
    """Sets the members of a group, or with none deletes it. Returns warnings."""
    stored = catalog.of(controller.store)
    network = stored.network
    with _changing:
        old = network.groups.get(name, frozenset())
        users = [query.name for query in stored.queries if query.placement == GROUP + name]
        if users and not dpids:
            raise Conflict(f"the query {users[0]} applies to this group; move or delete it first")
        if not old and len(network.groups) >= MAX_GROUPS:
            raise Conflict(f"the controller stores at most {MAX_GROUPS} groups; delete one")
        _check_together(stored.queries, network.groups | {name: frozenset(dpids)})
        network.set_group(name, dpids)
        moved = old ^ set(dpids) if users else set()
        switches = [switch for switch in controller.switches() if switch.dpid in moved]
        return _spread_or(partial(network.set_group, name, old), stored, switches)
