"""The flows that bring a program its packets."""

from typing import Any, NamedTuple

from ryu_app.queries.linker import Listener, Program

OWNER = "queries"
PRIORITY = 65534

# The top bit of reg15 marks the second lookup, and that of pkt_mark what the program sent.
_FIRST_LOOKUP = {"reg15": "0/0x80000000"}
RECEIVED = _FIRST_LOOKUP | {"pkt_mark": "0/0x80000000"}
_SENT = _FIRST_LOOKUP | {"pkt_mark": "0x80000000/0x80000000"}

Match = dict[str, Any]  # As in the REST API.


class Flow(NamedTuple):
    """As a string, a flow of table 0 is as in ovs-ofctl."""

    match: Match
    action: str  # As in ovs-ofctl.
    priority: int = PRIORITY
    cookie: int = 0
    table: int = 0

    def __str__(self) -> str:
        fields = ",".join(f"{name}={value}" for name, value in self.match.items())
        fields = fields.replace("ipv6_nd_target", "nd_target")
        return f"priority={self.priority},{fields},actions={self.action}"

    def __hash__(self) -> int:
        return hash((*self.match.items(), self.action))


def events_of(listener: Listener) -> list[Match]:
    """Returns the match of its datagrams, and then those of fragments, which have no ports."""
    ip, port = listener.address
    if ip.version == 4:
        to_host: Match = {"dl_type": "0x0800", "nw_dst": str(ip)}
    else:
        to_host = {"dl_type": "0x86dd", "ipv6_dst": str(ip)}
    udp = to_host | {"nw_proto": 17}
    # IPv6's later fragments have no protocol of their own.
    later = [to_host | {"nw_proto": 44}] if ip.version == 6 else []
    return [udp | {"udp_dst": port}, udp | {"udp_src": 0, "udp_dst": 0}, *later]


def listening(listener: Listener) -> list[Flow]:
    """Returns the flows that run it."""
    address = listener.address
    whole, *fragments = events_of(listener)
    flows = [Flow(RECEIVED | whole, f"query:{address}")]
    flows += [Flow(RECEIVED | each, f"query:{address._replace(port=0)}") for each in fragments]
    if not listener.virtual:
        return flows
    if address.ip.version == 4:
        asking: Match = {"dl_type": "0x0806", "arp_op": 1, "arp_tpa": str(address.ip)}
    else:
        asking = {"dl_type": "0x86dd", "nw_proto": 58, "icmpv6_type": 135}
        asking["ipv6_nd_target"] = str(address.ip)
    return [*flows, Flow(RECEIVED | asking, f"query:{address}")]


def flows_of(program: Program) -> list[Flow]:
    """Returns those of a switch that is alone."""
    flows = []
    for listener in program.listeners.values():
        flows += listening(listener)
        if listener.virtual:
            # No port has this address, so NORMAL would flood whatever else is sent to it.
            flows.append(Flow(RECEIVED | {"dl_dst": listener.mac.hex(":")}, "drop", PRIORITY - 1))
    if flows:
        flows.append(Flow(_SENT, "query_out"))
    return list({str(flow.match): flow for flow in flows}.values())
