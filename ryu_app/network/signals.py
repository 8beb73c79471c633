"""The frames of our own that switches pass to the controller."""

import json
from enum import IntEnum
from typing import Any

from ryu_app.openflow import wire

# A multicast address, so that switches that are not ours pass it on.
ADDRESS = b"\x03\x0e\x57\0\0\x01"
HEADER_LEN = 14

_COOKIE_AT = 16  # In a packet-in.


class Signal(IntEnum):
    """An Ethernet type."""

    PROBE = 0x88B5  # The controller had another switch send it.
    NOTE = 0x88B6  # A statement sent it.

    @property
    def cookie(self) -> int:
        """That of its flow, which tells it from a host's frame that looks the same."""
        return wire.EVS_ID << 32 | self


_BY_COOKIE = {signal.cookie.to_bytes(8): signal for signal in Signal}


def signal_of(packet_in: bytes) -> Signal | None:
    return _BY_COOKIE.get(packet_in[_COOKIE_AT : _COOKIE_AT + 8])


def read_note(frame: bytes) -> tuple[str, dict[str, Any]]:
    """Returns the statement's name and what it says. Raises ValueError if it is no note."""
    name, _, text = frame[HEADER_LEN:].partition(b"\0")[0].decode().partition(" ")
    return name, dict(json.loads(text))
