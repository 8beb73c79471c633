"""Builds Ethernet frames, and reads and writes pcap files of them. Checksums are left zero."""

import socket
import struct
from collections.abc import Iterable
from functools import cache

FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
PCAP_HEADER_LEN = 24

_MACS = bytes.fromhex("020000000002020000000001")
_RECORD = struct.Struct("<8xII")


@cache
def _addresses(family: int, *addresses: str) -> bytes:
    return b"".join(socket.inet_pton(family, address) for address in addresses)


def ipv4(
    protocol: int, body: bytes, fragment: int = 0, src: str = "10.0.0.1", dst: str = "10.0.0.2"
) -> bytes:
    header = struct.pack("!BxH2xHBB2x", 0x45, 20 + len(body), fragment, 64, protocol)
    return _MACS + b"\x08\x00" + header + _addresses(socket.AF_INET, src, dst) + body


def ipv6(protocol: int, body: bytes, src: str = "fd00::1", dst: str = "fd00::2") -> bytes:
    header = struct.pack("!IHBB", 6 << 28, len(body), protocol, 64)
    return _MACS + b"\x86\xdd" + header + _addresses(socket.AF_INET6, src, dst) + body


def datagram(payload: bytes, source: int = 1000, destination: int = 80) -> bytes:
    """Returns a UDP header and its payload."""
    return struct.pack("!HHH2x", source, destination, 8 + len(payload)) + payload


def udp(
    payload: bytes, source: int = 1000, destination: int = 80, v6: bool = False, **addresses: str
) -> bytes:
    """Returns a frame. `addresses` are `src` and `dst`."""
    body = datagram(payload, source, destination)
    if v6:
        return ipv6(socket.IPPROTO_UDP, body, **addresses)
    return ipv4(socket.IPPROTO_UDP, body, 0, **addresses)


def tcp(
    payload: bytes,
    seq: int = 1,
    source: int = 1000,
    destination: int = 80,
    flags: int = ACK,
    v6: bool = False,
) -> bytes:
    header = struct.pack("!HHI4xBBH4x", source, destination, seq % 2**32, 5 << 4, flags, 65535)
    return (ipv6 if v6 else ipv4)(socket.IPPROTO_TCP, header + payload)


def tagged(frame: bytes, vlan: int) -> bytes:
    """Returns `frame` with one more VLAN tag."""
    return frame[:12] + struct.pack("!HH", 0x8100, vlan) + frame[12:]


def pcap(frames: Iterable[bytes], link_type: int = 1) -> bytes:
    header = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 262144, link_type)
    return header + b"".join(_RECORD.pack(len(f), len(f)) + f for f in frames)


def unpack_records(data: bytes, offset: int = PCAP_HEADER_LEN) -> list[bytes]:
    """Returns the frames from `offset` on, in a pcap file that this machine wrote."""
    frames = []
    while offset < len(data):
        start = offset + _RECORD.size
        offset = start + _RECORD.unpack_from(data, offset)[0]
        frames.append(data[start:offset])
    return frames
