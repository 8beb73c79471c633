"""Finds the keys that enter at two switches, for which order means nothing."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ryu_app.network import asking
from ryu_app.queries.catalog import Catalog
from ryu_app.queries.compiler import Module
from ryu_app.state.switch import Switch

LOG = logging.getLogger(__name__)

INTERVAL = 60.0  # Seconds between searches for the log.
MAX_KEYS = 200_000  # That a search fetches for a statement.
MAX_STATEMENTS = 100  # That it covers.
_SHOWN = 10


def _shown(value: object) -> object:
    if isinstance(value, str):
        return value.encode("latin-1").decode(errors="backslashreplace")
    return value


def _find(statement: str, switches: Mapping[int, Switch]) -> dict[str, Any]:
    """Returns how many of a statement's keys have state on several switches, and some of them."""
    places: defaultdict[tuple[object, ...], set[int]] = defaultdict(set)
    cursors, n_fetched, whole = dict.fromkeys(switches, 0), 0, True
    while cursors and n_fetched < MAX_KEYS:
        pages = asking.ask_each(switches, statement, {d: f"keys {at}" for d, at in cursors.items()})
        whole &= len(pages) == len(cursors)
        cursors = {dpid: page["next"] for dpid, page in pages.items() if page["next"]}
        for dpid, page in pages.items():
            n_fetched += len(page["keys"])
            for key in page["keys"]:
                places[tuple(key)].add(dpid)
    split = [(key, dpids) for key, dpids in places.items() if len(dpids) > 1]
    return {
        "count": len(split),
        "searched_all": whole and not cursors,
        "examples": [
            {"key": list(map(_shown, key)), "switches": sorted(dpids)}
            for key, dpids in split[:_SHOWN]
        ],
    }


def search(module: Module, switches: Mapping[int, Switch]) -> list[dict[str, Any]]:
    """Returns the findings for each statement that depends on order."""
    ordered = [each for each in module.statements if each.ordered] if len(switches) > 1 else []
    return [{"line": s.at.line, **_find(s.name, switches)} for s in ordered[:MAX_STATEMENTS]]


def warnings(findings: Sequence[Mapping[str, Any]]) -> list[str]:
    return [
        f"line {each['line']}: the key {json.dumps(first['key'])} has entered at switches "
        f"{', '.join(map(str, first['switches']))}, which each keep their own state for it"
        + f" (so have {each['count'] - 1:,} more keys)"
        * (each["count"] > 1)
        for each in findings
        for first in each["examples"][:1]
    ]


def keep_searching(catalog: Catalog) -> None:
    while True:
        time.sleep(INTERVAL)
        for query in catalog.queries:
            for warning in warnings(search(query.module, catalog.members(query))):
                LOG.warning("%s: %s", query.name, warning)
