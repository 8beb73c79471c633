"""Builds frames and capture files. Checksums are left zero."""

import socket
import struct
from collections.abc import Iterable

FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
_MACS = bytes.fromhex("020000000002020000000001")


def ipv4(protocol: int, body: bytes, fragment: int = 0) -> bytes:
    header = struct.pack("!BxH2xHBB2x", 0x45, 20 + len(body), fragment, 64, protocol)
    addresses = socket.inet_aton("10.0.0.1") + socket.inet_aton("10.0.0.2")
    return _MACS + b"\x08\x00" + header + addresses + body


def ipv6(protocol: int, body: bytes) -> bytes:
    header = struct.pack("!IHBB", 6 << 28, len(body), protocol, 64)
    addresses = b"".join(socket.inet_pton(socket.AF_INET6, a) for a in ("fd00::1", "fd00::2"))
    return _MACS + b"\x86\xdd" + header + addresses + body


def udp(payload: bytes, source: int = 1000, destination: int = 80, v6: bool = False) -> bytes:
    datagram = struct.pack("!HHH2x", source, destination, 8 + len(payload)) + payload
    return (ipv6 if v6 else ipv4)(socket.IPPROTO_UDP, datagram)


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


def pcap(frames: Iterable[bytes], link_type: int = 1) -> bytes:
    header = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 262144, link_type)
    return header + b"".join(struct.pack("<8xII", len(f), len(f)) + f for f in frames)
