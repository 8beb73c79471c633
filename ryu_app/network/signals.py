"""The probes that find links, as frames and as packet-ins."""

from ryu_app.openflow import wire

# A multicast address, so that switches that are not ours pass it on.
ADDRESS = b"\x03\x0e\x57\0\0\x01"
PROBE = 0x88B5  # An Ethernet type for local experiments.
HEADER_LEN = 14

# That of the flow for probes, which tells them from what a user's flow sends to the controller.
PROBE_COOKIE = wire.EVS_ID << 32 | PROBE


def frame(source: bytes, body: bytes) -> bytes:
    return (ADDRESS + source + PROBE.to_bytes(2) + body).ljust(60, b"\0")
