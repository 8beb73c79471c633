"""Finds a host once for a tree of switches. If each asked, every one would flood all the rest."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from ryu_app.network.links import Links
from ryu_app.openflow import probes
from ryu_app.rules.program import Target
from ryu_app.state.neighbors import Host, Need
from ryu_app.state.switch import Switch


class Sighting(NamedTuple):
    mac: bytes
    ports: Mapping[int, int]  # For each switch, the one that leads to the host.


def _address(switch: Switch, need: Need) -> str:
    return switch.neighbors.next_hop(Target(need[0], None))


def scout(
    need: Need, hosts: Collection[Need], owner: str, switches: Mapping[int, Switch], links: Links
) -> Sighting | None:
    """Goes from switch to switch towards a host. All of `switches` are to follow `hosts`."""
    lacking = (s for s in switches.values() if _address(s, need) not in s.neighbors.hosts)
    switch, seen = next((s for s in lacking if s.session and links.found(s.dpid)), None), set()
    while switch and switch.session and switch not in seen:
        seen.add(switch)
        switch.follow(owner, hosts)
        host = switch.neighbors.hosts.get(_address(switch, need))
        if not host or not host.mac or not host.port:
            break
        peers = [peer for port, peer in links.found(switch.dpid) if port == host.port]
        if not peers:
            return Sighting(host.mac, links.toward(switch.dpid))
        switch = switches.get(peers[0])
    return None


def share(switch: Switch, sightings: Mapping[Need, Sighting]) -> None:
    """Tells `switch`, whose lock is held, where hosts are. Its own probes check that later."""
    for need, (mac, ports) in sightings.items():
        address, port = _address(switch, need), ports.get(switch.dpid)
        if port and address not in switch.neighbors.hosts:
            switch.neighbors.hosts[address] = Host(mac, port)
            switch.store.save_neighbors(switch.dpid, switch.neighbors.places())
            answer = probes.Answer(address, mac, port, probes.probe(mac, address, mac, need[1]))
            switch.online().connection.send(probes.lesson(answer))
