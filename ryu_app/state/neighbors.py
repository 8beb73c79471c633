"""Finds and follows the MAC addresses of the hosts that one switch's rules redirect to."""

import ipaddress
import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.config import Gateway
from ryu_app.openflow import probes, wire
from ryu_app.openflow.connection import Connection
from ryu_app.rules import match
from ryu_app.rules.compiler import Mod
from ryu_app.rules.program import Target, program_of
from ryu_app.state import helpers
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
        for _ in range(2):
            silent = [address for address in addresses if not self.hosts[address].mac]
            self.probe(connection, silent)
            with self._answered:
                self._answered.wait_for(
                    lambda: all(self.hosts[address].mac for address in addresses), FIRST_WAIT / 2
                )
        with self._answered:
            self._moved.difference_update(addresses)  # No installed rule uses them yet.

    def probe(self, connection: Connection, addresses: Iterable[str]) -> None:
        for address in addresses:
            host = self.hosts[address]
            if host.fixed:
                continue
            port = None if host.misses else host.port
            host.misses += 1
            if host.misses == MAX_MISSES + 1:
                LOG.warning("switch %d: %s", self._dpid, self.complaint(address))
            for vlan in host.vlans:
                frame = probes.probe(self._mac, address, host.mac if port else None, vlan)
                connection.send(probes.packet_out(frame, port or ofp.OFPP_FLOOD))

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
                self._answered.notify_all()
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
