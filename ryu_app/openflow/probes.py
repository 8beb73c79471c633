"""The ARP and neighbour discovery packets with which the controller finds hosts."""

import ipaddress
import struct
from typing import NamedTuple

from os_ken.lib.packet import arp, ethernet, icmpv6, ipv6, packet
from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.openflow import wire
from ryu_app.openflow.wire import Message

BROADCAST = b"\xff" * 6
_PACKET_OUT = struct.Struct("!IIH6x")
_PACKET_IN_MATCH = 24
_IN_PORT = b"\x80\0\0\x04"


class Answer(NamedTuple):
    address: str
    mac: bytes
    port: int
    frame: bytes


def own_mac(dpid: int) -> bytes:
    """Returns the source address of a switch's probes, under the project's OUI."""
    return wire.EVS_BYTES[1:] + (dpid & 0xFFFFFF).to_bytes(3)


def group_mac(address: str) -> bytes | None:
    """Returns the fixed MAC address of a multicast or broadcast address."""
    ip = ipaddress.ip_address(address)
    if not ip.is_multicast:
        return BROADCAST if ip.packed == b"\xff" * 4 else None
    if ip.version == 6:
        return b"\x33\x33" + ip.packed[-4:]
    return b"\x01\x00\x5e" + (int(ip) & 0x7FFFFF).to_bytes(3)


def probe(source: bytes, address: str, mac: bytes | None, vlan: int | None) -> bytes:
    """Returns a frame that asks for `address`: of the host at `mac`, or else of everyone."""
    ip = ipaddress.ip_address(address)
    if ip.version == 4:
        # With no sender address, as in RFC 5227, the probe changes no host's ARP cache.
        eth_type, everyone = 0x0806, BROADCAST
        layers = [
            arp.arp_ip(arp.ARP_REQUEST, source.hex(":"), "0.0.0.0", "00:" * 5 + "00", address)
        ]
    else:
        group = ipaddress.IPv6Address("ff02::1:ff00:0") + (int(ip) & 0xFFFFFF)
        link_local = ipaddress.IPv6Address("fe80::") + int.from_bytes(source)
        eth_type, everyone = 0x86DD, b"\x33\x33" + group.packed[-4:]
        question = icmpv6.nd_neighbor(dst=address, option=icmpv6.nd_option_sla(0, source.hex(":")))
        layers = [
            ipv6.ipv6(nxt=58, src=str(link_local), dst=str(ip if mac else group)),
            icmpv6.icmpv6(icmpv6.ND_NEIGHBOR_SOLICIT, data=question),
        ]
    head = ethernet.ethernet((mac or everyone).hex(":"), source.hex(":"), eth_type)
    built = packet.Packet(protocols=[head, *layers])
    built.serialize()
    tag = b"" if vlan is None else struct.pack("!HH", 0x8100, vlan & 0xFFF)
    return bytes(built.data[:12] + tag + built.data[12:])


def packet_out(frame: bytes, port: int, in_port: int = ofp.OFPP_CONTROLLER) -> Message:
    action = wire.output(port)
    head = _PACKET_OUT.pack(ofp.OFP_NO_BUFFER, in_port, len(action))
    return Message(ofp.OFPT_PACKET_OUT, head + action + frame)


def lesson(answer: Answer) -> Message:
    """Teaches NORMAL a host's port. The frame goes nowhere, since it is to its own sender."""
    return packet_out(answer.mac * 2 + answer.frame[12:], ofp.OFPP_NORMAL, answer.port)


def unpack_packet_in(whole: bytes) -> tuple[int, bytes]:
    """Returns the input port and the frame."""
    oxms, end = wire.unpack_match(whole, _PACKET_IN_MATCH)
    ports = (int.from_bytes(o[4:]) for o in wire.split_oxms(oxms) if o.startswith(_IN_PORT))
    return next(ports, ofp.OFPP_ANY), whole[end + 2 :]


def read_answer(port: int, frame: bytes) -> Answer | None:
    at = 16 if frame[12:14] == b"\x81\x00" else 12
    eth_type, data = frame[at : at + 2], frame[at + 2 :]
    if eth_type == b"\x08\x06" and len(data) >= 28 and data[7] == arp.ARP_REPLY:
        address = data[14:18]
    elif eth_type == b"\x86\xdd" and len(data) >= 64 and (data[6], data[40]) == (58, 136):
        address = data[48:64]
    else:
        return None
    if frame[6] & 1:
        return None
    return Answer(str(ipaddress.ip_address(address)), frame[6:12], port, frame)
