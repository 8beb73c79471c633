"""The REST requests that change rules, queries and pattern sets. Each is safe to repeat."""

from typing import NamedTuple

from evs_tools.testbeds.base import DPID


class Request(NamedTuple):
    method: str
    path: str
    json: object = None
    content: str | None = None


def flow(port, actions=(), priority=10, command="add", **match):
    match = {"dl_type": 0x0800, "nw_proto": 17} | match | ({"tp_dst": port} if port else {})
    body = {"dpid": DPID, "priority": priority, "match": match, "actions": list(actions)}
    return body | {"command": command}


def flows(*bodies):
    return Request("POST", "/stats/flowentry/add", json=bodies)


def query(name, text):
    """Stores a file of queries, or with no text deletes it."""
    return Request("PUT" if text else "DELETE", f"/queries/{name}", content=text)


def patterns(name, lines):
    """Stores a pattern set, or with no lines deletes it."""
    path = f"/switches/{DPID}/patterns/{name}"
    return Request("PUT", path, content="\n".join(lines)) if lines else Request("DELETE", path)
