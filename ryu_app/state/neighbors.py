"""Finds and follows the MAC addresses of the hosts that one switch's rules redirect to."""

import ipaddress
import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.config import Gateway
from ryu_app.openflow import probes, wire
from ryu_app.openflow.connection import BARRIER, Connection
from ryu_app.rules import match
from ryu_app.rules.compiler import Mod
from ryu_app.rules.program import Target, program_of
from ryu_app.state import helpers
from ryu_app.state.searches import Searches
from ryu_app.state.store import Places

LOG = logging.getLogger(__name__)

FIRST_WAIT = 0.5  # Seconds that a new rule waits for its host to answer.
MAX_MISSES = 3  # Probes that a host may miss before it is reported.

Need = tuple[str, int | None]  # An address, and the VLAN to ask for it on.
User = bytes | str  # A rule's key, or the name of an extension.


@dataclass
class Host:
    mac: bytes | None = None
    port: int | None = None
    misses: int = 0
    asked: float = 0.0  # When a probe last went out.
    hinted: bytes | None = None  # Another switch's find, which has been tried.
    fixed: bool = False  # A multicast or broadcast address.
    vlans: set[int | None] = field(default_factory=lambda: {None})
    users: set[User] = field(default_factory=set)

    @property
    def state(self) -> str:
        if not self.mac:
            return "unresolved"
        return "resolved" if self.misses <= MAX_MISSES else "unreachable"


class Neighbors:
    """`hear` runs on the event loop. Everything that changes `hosts` needs the switch's lock."""

    def __init__(self, dpid: int, gateways: Sequence[Gateway], places: Places) -> None:
        self.hosts = {address: Host(*place) for address, place in places.items()}
        self.searches = Searches()  # Switches with links between them are given one to share.
        self._dpid = dpid
        self._gateways = gateways
        self._mac = probes.own_mac(dpid)
        self._answered = threading.Condition()
        self._moved: set[str] = set()
        self._hops: dict[Target, str] = {}
        self._uses: dict[User, Sequence[str]] = {}

    def next_hop(self, target: Target) -> str:
        if target not in self._hops:
            host = ipaddress.ip_address(target.host)
            routers = [each for each in self._gateways if each.version == host.version]
            direct = host.is_link_local or bool(probes.group_mac(target.host))
            direct = direct or not routers or any(host in each.network for each in routers)
            self._hops[target] = target.gateway or (target.host if direct else str(routers[0].ip))
        return self._hops[target]

    def hops(self, mod: Mod) -> list[str]:
        if not mod.redirects:
            return []
        oxms, _ = wire.unpack_match(mod.body, wire.FLOW_MOD.size)
        return [self.next_hop(target) for target in program_of(mod.actions, oxms).targets]

    def needs(self, mods: Iterable[Mod]) -> Iterator[Need]:
        for mod in mods:
            if hops := self.hops(mod):
                oxms, _ = wire.unpack_match(mod.body, wire.FLOW_MOD.size)
                vlan = match.exact_value(oxms, "vlan_vid") or None
                yield from ((address, vlan) for address in hops)

    def want(self, needs: Iterable[Need]) -> list[str]:
        """Starts to follow hosts. Returns those that are new."""
        new = []
        for address, vlan in needs:
            if address not in self.hosts:
                self.hosts[address] = Host()
                new.append(address)
            host = self.hosts[address]
            if not host.users and (mac := probes.group_mac(address)):
                host.mac, host.fixed = mac, True
            host.vlans.add(vlan)
        return new

    def track(self, user: User, addresses: Sequence[str]) -> None:
        """Records which of the wanted hosts `user` now uses."""
        for address in self._uses.pop(user, ()):
            self.hosts[address].users.discard(user)
        if addresses:
            self._uses[user] = addresses
            for address in addresses:
                self.hosts[address].users.add(user)

    def prune(self) -> bool:
        """Forgets the hosts that nothing uses. Tells whether there were any."""
        unused = [address for address, host in self.hosts.items() if not host.users]
        for address in unused:
            del self.hosts[address]
            self._hops.clear()
        return bool(unused)

    def complete(self, mod: Mod) -> bytes:
        """Returns the body of a flow mod with its redirects, as far as they are resolved."""
        head, oxms, _ = wire.unpack_flow_mod(mod.body)
        program = program_of(mod.actions, oxms)
        instructions = program.instructions(lambda t: self.hosts[self.next_hop(t)].mac)
        return wire.pack_flow_mod(head, oxms, instructions)

    def resolve(self, connection: Connection, addresses: Sequence[str]) -> None:
        """Asks for hosts, and gives them a moment to answer."""
        if others := self.probe(connection, [a for a in addresses if not self.hosts[a].mac]):
            self.searches.wait(self._dpid, others, 2 * FIRST_WAIT)
            for address in others:
                self._search(connection, address)
        if silent := self._await(connection, addresses):
            self.probe(connection, silent)
            self._await(connection, silent)
        with self._answered:
            self._moved.difference_update(addresses)  # No installed rule uses them yet.

    def _await(self, connection: Connection, addresses: Sequence[str]) -> list[str]:
        """Returns the hosts that are still silent after half of their time."""

        def silent() -> list[str]:
            return [address for address in addresses if not self.hosts[address].mac]

        if silent():
            connection.request(BARRIER)  # The time that a busy switch takes is not theirs.
            with self._answered:
                self._answered.wait_for(lambda: not silent(), FIRST_WAIT / 2)
        return silent()

    def probe(self, connection: Connection, addresses: Iterable[str]) -> list[str]:
        """Returns the hosts that it leaves another switch to ask for."""
        left = []
        for address in addresses:
            host = self.hosts[address]
            if host.fixed:
                continue
            port = None if host.misses else host.port
            host.misses += 1
            if host.misses == MAX_MISSES + 1:
                LOG.warning("switch %d: %s", self._dpid, self.complaint(address))
            if port:
                self._send_probe(connection, address, host.mac, port)
            elif not self._search(connection, address):
                left.append(address)
        return left

    def _search(self, connection: Connection, address: str) -> bool:
        """Asks on all ports, of the host that another switch has found or else of everyone."""
        host = self.hosts[address]
        mac = self.searches.hint(self._dpid, address, host.asked)
        if mac and mac != host.hinted:
            host.hinted = mac
        elif self.searches.take_turn(self._dpid, address):
            mac = None
        else:
            return False
        self._send_probe(connection, address, mac, ofp.OFPP_FLOOD)
        return True

    def _send_probe(
        self, connection: Connection, address: str, mac: bytes | None, port: int
    ) -> None:
        host = self.hosts[address]
        host.asked = time.monotonic()
        for vlan in host.vlans:
            connection.send(probes.packet_out(probes.probe(self._mac, address, mac, vlan), port))

    def hear(self, connection: Connection, packet_in: bytes) -> bool:
        """Takes a packet-in if it is addressed to the controller."""
        port, frame = probes.unpack_packet_in(packet_in)
        if not frame.startswith(self._mac):
            return False
        answer = probes.read_answer(port, frame)
        if answer and (host := self.hosts.get(answer.address)):
            connection.send(probes.lesson(answer))
            with self._answered:
                if (host.mac, host.port) != (answer.mac, port):
                    self._moved.add(answer.address)
                host.mac, host.port, host.misses = answer.mac, port, 0
                host.hinted = None
                self._answered.notify_all()
            self.searches.found(self._dpid, answer.address, answer.mac)
        return True

    @property
    def has_moved(self) -> bool:
        return bool(self._moved)

    def take_moved(self) -> set[User]:
        """Returns the users of the hosts that have a new MAC address or port."""
        with self._answered:
            moved, self._moved = self._moved & self.hosts.keys(), set()
        for address in moved:
            host = self.hosts[address]
            place = f"{(host.mac or b'').hex(':')} on port {host.port}"
            LOG.info("switch %d: %s is at %s", self._dpid, address, place)
        return {key for address in moved for key in self.hosts[address].users}

    def places(self) -> Places:
        return {address: (host.mac, host.port) for address, host in self.hosts.items() if host.mac}

    def helper_flows(self) -> dict[bytes, bytes]:
        """Returns the bodies of the flows that the hosts need, by key."""
        flows = [helpers.hairpin_flow(self._dpid, m, p) for m, p in self.places().values() if p]
        return dict([helpers.catch_flow(self._dpid), *flows]) if self.hosts else {}

    def complaint(self, address: str) -> str | None:
        host = self.hosts.get(address)
        if not host or host.state == "resolved":
            return None
        if host.mac:
            return f"{address} has stopped answering; events still go to {host.mac.hex(':')}"
        return (
            f"cannot resolve {address}; until it answers, its events are not redirected "
            "(a host on another subnet needs a gateway)"
        )

    def complaints(self, addresses: Iterable[str]) -> list[str]:
        return list(filter(None, map(self.complaint, dict.fromkeys(addresses))))

    def describe(self) -> list[dict[str, Any]]:
        return [
            {
                "address": address,
                "state": host.state,
                "mac": host.mac.hex(":") if host.mac else None,
                "port": host.port,
                "rules": len(host.users),
            }
            for address, host in self.hosts.copy().items()
        ]
