"""The pattern sets that each switch should have: stored here, and sent to it over OpenFlow.

A change goes to the switch first and to the store second. Whatever goes wrong in between, the
next connection gives the switch what is stored."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from ryu_app.errors import Conflict, NotFound, Unavailable
from ryu_app.openflow import objects
from ryu_app.openflow.connection import Connection
from ryu_app.openflow.session import Session
from ryu_app.patterns.signature import PatternSet, encode
from ryu_app.rules import gates, vpatch
from ryu_app.state.store import sql_dpid
from ryu_app.state.switch import Switch

LOG = logging.getLogger(__name__)

MIGRATIONS = [
    """CREATE TABLE pattern_sets (dpid INTEGER NOT NULL, name TEXT NOT NULL, digest TEXT NOT NULL,
        report TEXT NOT NULL, names TEXT NOT NULL, image BLOB NOT NULL, PRIMARY KEY (dpid, name));
    CREATE TRIGGER forget_pattern_sets AFTER DELETE ON switches
        BEGIN DELETE FROM pattern_sets WHERE dpid = OLD.dpid; END;"""
]
MAX_SETS = 256
_KIND = "patterns"


def put(switch: Switch, name: str, imported: PatternSet) -> dict[str, Any]:
    """Makes a set stored and live, and returns the report of its import."""
    image = encode(imported.signatures)
    report = {
        "name": name,
        "signatures": len(imported.signatures),
        "uncovered": [entry._asdict() for entry in imported.uncovered],
        "notes": imported.notes,
    }
    names = json.dumps({signature.id: signature.name for signature in imported.signatures})
    row = sql_dpid(switch.dpid), name, objects.digest(image), json.dumps(report), names
    with _changing(switch) as connection:
        with switch.store.transaction() as db:
            query = "SELECT count(*) FROM pattern_sets WHERE dpid = ? AND name != ?"
            if db.execute(query, row[:2]).fetchone()[0] >= MAX_SETS:
                raise Conflict(f"a switch has at most {MAX_SETS} pattern sets; delete one first")
        objects.put(connection, _KIND, name, image)
        with switch.store.transaction() as db:
            db.execute("REPLACE INTO pattern_sets VALUES (?, ?, ?, ?, ?, ?)", [*row, image])
    return report


def delete(switch: Switch, name: str, queries: Callable[[], Sequence[str]]) -> None:
    """`queries` gives the names of the files of queries that use the set."""
    with _changing(switch) as connection:
        _column(switch, name, "digest")
        if users := _count_users(switch, name):
            raise Conflict(f"rules that use the pattern set {name}: {users}; delete them first")
        if files := ", ".join(queries()):
            raise Conflict(f"queries that use the pattern set {name}: {files}; change them first")
        objects.delete(connection, _KIND, name)
        with switch.store.transaction() as db:
            key = sql_dpid(switch.dpid), name
            db.execute("DELETE FROM pattern_sets WHERE dpid = ? AND name = ?", key)


def reports(switch: Switch) -> list[dict[str, Any]]:
    with switch.store.transaction() as db:
        query = "SELECT report FROM pattern_sets WHERE dpid = ? ORDER BY name"
        return [json.loads(report) for (report,) in db.execute(query, [sql_dpid(switch.dpid)])]


def report(switch: Switch, name: str) -> dict[str, Any]:
    return dict(json.loads(_column(switch, name, "report")))


def statistics(switch: Switch, name: str, limit: int) -> dict[str, Any]:
    """Returns what the switch knows of a set, with the names of the signatures that hit."""
    with switch.lock:
        names = _column(switch, name, "names")
        live = switch.control("object/show", kind=_KIND, name=name, limit=limit)
    by_id = json.loads(names)
    for entry in live["hits"] + live["recent"]:
        entry["name"] = by_id.get(str(entry["id"]), "")
    return {key: value for key, value in live.items() if key not in ("kind", "size", "digest")}


def restore(switch: Switch, session: Session) -> None:
    """Sends a switch that has just connected the sets that it lacks."""
    with switch.store.transaction() as db:
        query = "SELECT name, digest FROM pattern_sets WHERE dpid = ?"
        stored = dict(db.execute(query, [sql_dpid(switch.dpid)]))
    if stored and not session.no_events:
        load = partial(_column, switch, column="image")
        for name, cause in objects.restore(session.connection, _KIND, stored, load).items():
            LOG.error("switch %d lacks the pattern set %s: %s", switch.dpid, name, cause)


@contextmanager
def _changing(switch: Switch) -> Iterator[Connection]:
    with switch.lock:
        session = switch.online()
        session.require_events()
        try:
            yield session.connection
        except Unavailable:
            session.connection.close()
            raise


def _column(switch: Switch, name: str, column: str) -> Any:
    with switch.store.transaction() as db:
        query = f"SELECT {column} FROM pattern_sets WHERE dpid = ? AND name = ?"
        row = db.execute(query, [sql_dpid(switch.dpid), name]).fetchone()
    if not row:
        raise NotFound(f"switch {switch.dpid} has no pattern set {name}")
    return row[0]


def _count_users(switch: Switch, name: str) -> int:
    actions = [gates.BY_TYPE[kind].action({"value": name}) for kind in vpatch.OPERATORS]
    return sum(any(action in mod.body for action in actions) for mod in switch.entries.values())
