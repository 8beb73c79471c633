"""Signatures, and the image in which a set of them goes to the switch."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntFlag
from typing import NamedTuple

MAX_PATTERN_LENGTH = 1024
MAX_PATTERNS = 100_000
MAX_SIGNATURES = 100_000
MAX_LIST = 255  # Of the patterns of one signature, or of its port ranges in one direction.

_NOCASE = 0x8000

Ports = tuple[tuple[int, int], ...]
"""Inclusive ranges. No range at all stands for any port."""


class PatternError(ValueError):
    """A file, or one rule in it, that cannot be used. The message says why."""


class Scope(IntFlag):
    """The packets that a signature applies to."""

    TCP = 1
    UDP = 2
    BOTH = TCP | UDP
    EITHER_WAY = 4  # Its source and destination ports may be swapped.


class Pattern(NamedTuple):
    text: bytes
    nocase: bool = False

    def canonical(self) -> "Pattern":
        """Returns the one spelling of all the patterns that match what this one does."""
        lower = self.text.lower()
        return Pattern(lower, lower != lower.upper()) if self.nocase else self


class Signature(NamedTuple):
    """Hits where all of `patterns` occur. The first of them is its key."""

    id: int
    name: str
    patterns: tuple[Pattern, ...]
    scope: Scope = Scope.BOTH
    source_ports: Ports = ()
    destination_ports: Ports = ()


class Uncovered(NamedTuple):
    """A rule that has no signature."""

    line: int
    sid: int | None
    reason: str


@dataclass
class PatternSet:
    signatures: list[Signature] = field(default_factory=list)
    uncovered: list[Uncovered] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check_size(signatures: Sequence[Signature]) -> None:
    """Raises PatternError if the switch would refuse `signatures` as too many."""
    if len(signatures) > MAX_SIGNATURES:
        raise PatternError(f"a set may have at most {MAX_SIGNATURES:,} signatures")
    count = len({pattern for signature in signatures for pattern in signature.patterns})
    if count > MAX_PATTERNS:
        raise PatternError(f"a set may have at most {MAX_PATTERNS:,} patterns; this has {count:,}")


def encode(signatures: Sequence[Signature]) -> bytes:
    """Returns the image of a set, as docs/patterns.md lays it out."""
    parts = [b"EVSP", struct.pack("!I", len(signatures))]
    for id_, _, patterns, scope, sources, destinations in signatures:
        parts.append(
            struct.pack("!I4B", id_, scope, len(sources), len(destinations), len(patterns))
        )
        for ports in sources + destinations:
            parts.append(struct.pack("!HH", *ports))
        for text, nocase in patterns:
            parts += (len(text) | _NOCASE * nocase).to_bytes(2), text
    return b"".join(parts)
