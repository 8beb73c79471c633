"""The flows by which each event meets the queries once, on its way through several switches.

A switch stamps the events that it lets go on, by setting their ECN field. The next one skips those,
unless they come in at a port that it knows for the edge. So a link needs no flow, and is safe
before it has been found."""

from collections.abc import Collection, Iterator
from functools import partial

from ryu_app.network import signals
from ryu_app.queries import flows
from ryu_app.queries.catalog import Catalog, Query
from ryu_app.queries.flows import Flow
from ryu_app.queries.linker import Listener, Program
from ryu_app.state.switch import Switch

TABLE = 252  # Has the ports at which a stamp does not count.
STAMP = 3  # Congestion Experienced, which no sender sets and no router changes.

# The top bit of reg15 marks the second lookup, and the next one that the stamp has been seen to.
_STAMPED = flows.RECEIVED | {"reg15": "0/0xc0000000", "ip_ecn": STAMP}
_LEAVING = {"reg15": "0x80000000/0xc0000000"}

SKIP = "load:1->reg15[31],resubmit(,0)"
CHECK_STAMP = f"load:3->reg15[30..31],resubmit(,{TABLE}),resubmit(,0)"
IGNORE_STAMP = "load:0->reg15[31]"
SET_STAMP = f"set_field:{STAMP}->ip_ecn,load:1->reg15[30],resubmit(,0)"

_PRIORITY = flows.PRIORITY + 1

CATCH_PROBES = Flow(
    {"dl_dst": signals.ADDRESS.hex(":"), "dl_type": hex(signals.PROBE)},
    "controller",
    _PRIORITY,
    signals.PROBE_COOKIE,
)


class Edge:
    """That of one switch, as things stand."""

    def __init__(self, catalog: Catalog, switch: Switch, program: Program) -> None:
        self._catalog, self._dpid, self._links = catalog, switch.dpid, catalog.network.links
        declared = self._links.declared(switch.dpid)
        self._declared_links = {port for port, is_link in declared.items() if is_link}
        self._found = self._links.ports(switch.dpid) - self._declared_links
        self.flows: list[Flow] = []

        discovery = catalog.network.discovery
        for listener in program.listeners.values():
            self.flows += self._at(self._declared_links, flows.listening(listener), SKIP)
            self.flows += self._stamping(listener) if discovery.is_plural else ()
        if discovery.is_plural:
            known = declared.keys() | discovery.settled(switch)
            edge = known - self._found - self._declared_links if program.listeners else ()
            self.flows += (Flow({"in_port": port}, IGNORE_STAMP, table=TABLE) for port in edge)
            self.flows.append(CATCH_PROBES)

    @staticmethod
    def _at(ports: Collection[int], listed: Collection[Flow], action: str) -> Iterator[Flow]:
        for port in ports:
            yield from (Flow(flow.match | {"in_port": port}, action, _PRIORITY) for flow in listed)

    def _peers(self, listener: Listener) -> list[Query]:
        """Returns the files whose switches do for an event what this one would."""
        queries = self._catalog.listening_at(listener.address)
        # What is only observed elsewhere has yet to be acted on here.
        acting = [query for query in queries if not query.observes]
        return acting if self._runs(acting, self._dpid) else queries

    def _runs(self, queries: Collection[Query], dpid: int) -> bool:
        return any(self._catalog.applies(query, dpid) for query in queries)

    def _stamping(self, listener: Listener) -> Iterator[Flow]:
        peers = self._peers(listener)
        foreign = self._found - self._links.ports(self._dpid, partial(self._runs, peers))
        for match in flows.events_of(listener):
            yield Flow(match | _STAMPED, CHECK_STAMP, _PRIORITY)
            yield Flow(match | _LEAVING, SET_STAMP, _PRIORITY)
            yield from (Flow(match | {"in_port": p}, IGNORE_STAMP, table=TABLE) for p in foreign)

        # On a segment between several switches, one serves the hosts whose frames reach them all.
        if listener.virtual:
            owners = [
                query
                for query in peers
                for source in query.module.sources.values()
                if source.virtual and source.address == listener.address
            ]
            ceded = self._links.ceded(self._dpid, partial(self._runs, owners))
            yield from self._at(ceded, flows.listening(listener), "drop")
        elif listener.address.ip.is_multicast or listener.address.ip.packed == b"\xff" * 4:
            ceded = self._links.ceded(self._dpid, partial(self._runs, peers))
            yield from self._at(ceded, flows.listening(listener), SKIP)
