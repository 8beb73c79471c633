"""Reads a capture as timed frames, and frames as UDP datagrams."""

import socket
import struct
import subprocess
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from evs_tools import process
from evs_tools.errors import EvsError
from evs_tools.scan import compile_reader

_HEAD = struct.Struct("!qQ")
_MACS = bytes.fromhex("020000000002020000000001")
_EXTENSIONS = (0, 43, 60)
_FRAGMENT = 44


class Datagram(NamedTuple):
    mac: bytes  # The destination's.
    source: str
    destination: str
    payload: bytes


def timed_frames(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yields the time in nanoseconds and an Ethernet frame for each packet that is not TCP."""
    program = compile_reader("records", [Path(__file__).with_name("records.c")])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with process.running(program, path, stdin=None, **pipes) as child:
        assert child.stdout and child.stderr
        while head := child.stdout.read(_HEAD.size):
            time, size = _HEAD.unpack(head)
            packet = child.stdout.read(size)
            yield time, _MACS + (b"\x86\xdd" if packet[0] >> 4 == 6 else b"\x08\x00") + packet
        if child.wait():
            raise EvsError(child.stderr.read().decode().removeprefix("records: ").strip())


@lru_cache(4096)
def _address(ip: bytes, port: bytes) -> str:
    if len(ip) == 4:
        return f"{socket.inet_ntop(socket.AF_INET, ip)}:{int.from_bytes(port)}"
    return f"[{socket.inet_ntop(socket.AF_INET6, ip)}]:{int.from_bytes(port)}"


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

    def datagrams(self, frames: Iterable[bytes]) -> Iterator[Datagram]:
        for frame in frames:
            if frame[12:14] not in (b"\x08\x00", b"\x86\xdd"):
                continue
            addresses, protocol, name, offset, more, udp = _open(frame[14:])
            if protocol == socket.IPPROTO_UDP and (offset or more):
                self._pieces.setdefault(addresses + name, {})[offset] = udp, more
                udp = self._join(addresses + name)
            if protocol == socket.IPPROTO_UDP and 8 <= int.from_bytes(udp[4:6]) <= len(udp):
                half = len(addresses) // 2
                ends = _address(addresses[:half], udp[:2]), _address(addresses[half:], udp[2:4])
                yield Datagram(frame[:6], *ends, udp[8 : int.from_bytes(udp[4:6])])
