"""Reads frames as UDP datagrams."""

import socket
import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

_EXTENSIONS = (0, 43, 60)
_FRAGMENT = 44

# The usual frame is IPv4 with no options. These are its MAC address, its type and version, its IP
# length, its fragment's place, its protocol, its addresses and ports, and its UDP length.
_USUAL = struct.Struct("!6s6x3sxH2xHxB2x12sH2x")


class Datagram(NamedTuple):
    mac: bytes  # The destination's.
    source: str
    destination: str
    payload: bytes


@lru_cache(65536)
def _ends(addresses: bytes) -> tuple[str, str]:
    """Gets two IP addresses and then two ports."""
    size = len(addresses) // 2 - 2
    family, form = (socket.AF_INET, "{}:{}") if size == 4 else (socket.AF_INET6, "[{}]:{}")
    *ips, source, destination = struct.unpack(f"!{size}s{size}sHH", addresses)
    hosts = [socket.inet_ntop(family, ip) for ip in ips]
    return form.format(hosts[0], source), form.format(hosts[1], destination)


def _open(ip: bytes) -> tuple[bytes, int, bytes, int, bool, bytes]:
    """Returns the addresses, the protocol, the fragment's ID, offset and flag, and the body."""
    if ip[0] >> 4 == 4:
        place, body = int.from_bytes(ip[6:8]), ip[(ip[0] & 15) * 4 : int.from_bytes(ip[2:4])]
        return ip[12:20], ip[9], ip[4:6], (place & 0x1FFF) * 8, bool(place & 0x2000), body
    protocol, body = ip[6], ip[40 : 40 + int.from_bytes(ip[4:6])]
    while protocol in _EXTENSIONS and len(body) >= 8:
        protocol, body = body[0], body[8 * body[1] + 8 :]
    if protocol == _FRAGMENT and len(body) >= 8:
        place = int.from_bytes(body[2:4])
        return ip[8:40], body[0], body[4:8], place & ~7, bool(place & 1), body[8:]
    return ip[8:40], protocol, b"", 0, False, body


class Reassembler:
    """Finds the UDP datagrams in untagged frames."""

    def __init__(self) -> None:
        self._pieces: dict[bytes, dict[int, tuple[bytes, bool]]] = {}

    def _join(self, key: bytes) -> bytes:
        body, pieces = b"", self._pieces[key]
        while piece := pieces.get(len(body)):
            body += piece[0]
            if not (piece[0] and piece[1]):
                del self._pieces[key]
                return body
        return b""

    def _unusual(self, frame: bytes) -> Datagram | None:
        if frame[12:14] not in (b"\x08\x00", b"\x86\xdd"):
            return None
        addresses, protocol, name, offset, more, udp = _open(frame[14:])
        if protocol == socket.IPPROTO_UDP and (offset or more):
            self._pieces.setdefault(addresses + name, {})[offset] = udp, more
            udp = self._join(addresses + name)
        if protocol != socket.IPPROTO_UDP or not 8 <= (end := int.from_bytes(udp[4:6])) <= len(udp):
            return None
        return Datagram(frame[:6], *_ends(addresses + udp[:4]), udp[8:end])

    def datagrams(self, frames: Iterable[bytes]) -> Iterator[Datagram]:
        unpack, new = _USUAL.unpack_from, tuple.__new__
        for frame in frames:
            if (size := len(frame)) >= 42:
                mac, kind, ip_len, place, protocol, addresses, udp_len = unpack(frame)
                if (
                    kind == b"\x08\x00\x45"
                    and protocol == 17
                    and not place & 0x3FFF
                    and 8 <= udp_len == ip_len - 20 <= size - 34
                ):
                    source, destination = _ends(addresses)
                    yield new(Datagram, (mac, source, destination, frame[42 : 34 + udp_len]))
                    continue
            if datagram := self._unusual(frame):
                yield datagram
