"""Compares what the lanes sent and got back with what the switch says that it did."""

import json
import re
import socket
import threading
from collections import Counter

from tests.soak.ports import HOST
from tests.soak.subjects import RESULTS_PORT

_SO_RCVBUFFORCE = 33

# Coverage counters. No rule drops events outright, since ARP shares the counter for that.
_DROPS = "datapath_drop_evs_gate", "datapath_drop_lock_error", "datapath_drop_upcall_error"


class Results:
    """The host that takes the results of windows, and adds them up."""

    def __init__(self, stack, hosts):
        with hosts.entered():
            self._socket = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 64 << 20)
        self._socket.bind((HOST, RESULTS_PORT))
        self.totals = Counter()
        thread = threading.Thread(target=self._add_up)
        thread.start()
        stack.callback(thread.join)
        stack.callback(self._socket.sendto, b"", (HOST, RESULTS_PORT))

    def _add_up(self):
        while datagram := self._socket.recv(65536):
            for result in map(json.loads, datagram.splitlines()):
                self.totals[result["part"], "n"] += result["n"]
                self.totals[result["part"], "total"] += result["total"] or 0
            self.totals["datagrams"] += 1


def _coverage(switch):
    lines = re.findall(r"^(\w+) .* total: (\d+)$", switch.appctl("coverage/show"), re.MULTILINE)
    return Counter({name: int(total) for name, total in lines})


def accounts(switch, api, board, changers, results):
    """Returns sums that must balance, each as a name and the terms of its two sides."""
    by_name = {changer.name: changer for changer in changers}
    counted = _coverage(switch)
    drops = {name: counted[name] for name in _DROPS if counted[name]}
    tapped = by_name["window"].entry
    found = [
        (
            "datagrams",
            {
                "in": board.total("datagrams_in"),
                "copied by a rule": tapped.total("stamped"),
                "made by queries": counted["evs_emitted"],
            },
            {"out": board.total("datagrams_out") + results.totals["datagrams"], **drops},
        )
    ]
    for changer in changers:
        if changer.subject.per_datagram > 1:
            (source,) = api.get(f"/queries/port{changer.port}")["sources"]
            sent, out = changer.entry.total("events"), changer.entry.total("delivered")
            name = f"events of {changer.name}"
            found.append((name, {"in": sent}, {"out": out, "removed": source["removed"]}))

    consumed = by_name["windows"].entry
    for part, column, total in [
        *((part, "n", "events") for part in ("time", "count")),
        *((part, "total", "sum") for part in ("time", "count")),
        ("zero", "n", "zeros"),
    ]:
        sides = {"in": consumed.total(total)}, {"in results": results.totals[part, column]}
        found.append((f"{total} of the '{part}' statement", *sides))
    return found


def balances(account):
    _, left, right = account
    return sum(left.values()) == sum(right.values())


def describe(account):
    name, *sides = account
    left, right = (" + ".join(f"{n:,} {term}" for term, n in side.items()) for side in sides)
    return f"{name}: {left} {'=' if balances(account) else 'is not'} {right}"
