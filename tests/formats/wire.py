"""Sends datagrams through the replay rig, and checks every header that comes out."""

import struct
from ipaddress import ip_address

from evs_tools import frames
from evs_tools.replay import IN, control
from evs_tools.replay.capture import Reassembler
from tests.queries.rig import SOURCE, frame, nanoseconds

OUT = "10.1.1.1:1001"
SOURCE6, OUT6 = "[fd00::3]:9877", "[fd00::1]:1001"
V6 = {"src": "fd00::2", "dst": "fd00::3"}


def head(source, stream="", at=SOURCE, to=OUT):
    """`source` and `stream` are the declarations without their addresses."""
    return f"CREATE SOURCE {source} AT '{at}'; CREATE STREAM out AT '{to}' {stream};"


def checksum(data):
    return 0xFFFF - int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF or 0xFFFF


def _udp_checksum(src, dst, source, destination, payload):
    udp = frames.datagram(payload, source, destination)
    return checksum(ip_address(src).packed + ip_address(dst).packed + b"\0\x11" + udp[4:6] + udp)


def _with_ipv4_checksum(packet):
    return packet[:24] + checksum(packet[14:34]).to_bytes(2) + packet[26:]


def whole(payload, **addresses):
    packet = frame(payload, **addresses)
    return packet if ":" in addresses.get("src", "") else _with_ipv4_checksum(packet)


def fragments(payload, number=1, size=1448, port=9877, src="10.1.1.2", dst="10.1.1.3"):
    udp = frames.datagram(payload, 1000, port)
    udp = udp[:6] + _udp_checksum(src, dst, 1000, port, payload).to_bytes(2) + udp[8:]
    pieces = []
    for at in range(0, len(udp), size):
        more, piece = at + size < len(udp), udp[at : at + size]
        if ":" in src:
            pieces.append(
                frames.ipv6(44, struct.pack("!BxHI", 17, at | more, number) + piece, src, dst)
            )
        else:
            packet = frames.ipv4(17, piece, more << 13 | at // 8, src, dst)
            pieces.append(_with_ipv4_checksum(packet[:18] + number.to_bytes(2) + packet[20:]))
    return pieces


def receive(rig, packets, at=0):
    """Returns the frames that come out for `packets`. An empty one only lets time pass."""
    time = nanoseconds(at)
    records = (struct.pack("!QII", time, IN if each else 0, len(each)) + each for each in packets)
    control(rig.switch, "replay", b"".join(records))
    return rig.replay.sent()


def datagrams(packets):
    """Returns the datagrams in frames, whose lengths and checksums have to be right."""
    sums = []
    for packet in packets:
        if packet[12:14] == b"\x08\x00":
            assert int.from_bytes(packet[16:18]) == len(packet) - 14
            assert checksum(packet[14:34]) == 0xFFFF
            udp = b"" if int.from_bytes(packet[20:22]) & 0x1FFF else packet[34:]
        else:
            assert int.from_bytes(packet[18:20]) == len(packet) - 54
            is_later = packet[20] == 44 and int.from_bytes(packet[56:58]) >> 3
            udp = b"" if is_later else packet[62 if packet[20] == 44 else 54 :]
        sums += [int.from_bytes(udp[6:8])] if udp else []

    found = list(Reassembler().datagrams(packets))
    for each, written in zip(found, sums, strict=True):
        (src, source), (dst, port) = (a.rsplit(":", 1) for a in (each.source, each.destination))
        ends = src.strip("[]"), dst.strip("[]"), int(source), int(port)
        assert written in (0, _udp_checksum(*ends, each.payload))
    return found


def sort_out(packets):
    """Returns the payloads that went on their way, and those that the stream got."""
    found = datagrams(packets)
    return (
        [each.payload for each in found if each.destination not in (OUT, OUT6)],
        [each.payload for each in found if each.destination in (OUT, OUT6)],
    )


def send(rig, *payloads, at=0, **addresses):
    return sort_out(receive(rig, [whole(each, **addresses) for each in payloads], at))


def wait(rig, until):
    """Returns what the stream gets as time passes."""
    return sort_out(receive(rig, [b""], until))[1]


def counted(rig, name):
    return rig.replay.counters()["listeners"][0][name]
