"""The pieces of a program's image, as docs/programs.md lays them out."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from ryu_app.rules import values


class Type(IntEnum):
    FLOAT = 0
    INT = 1
    BOOL = 2
    TEXT = 3


class Field(NamedTuple):
    """A column that a format reads. `name` is what the events call it."""

    position: int
    name: str
    type: Type


class Builtin(NamedTuple):
    """A column that events have in any format."""

    number: int
    type: Type


class Added(NamedTuple):
    """A column that a statement's stage adds."""

    number: int


class Target(NamedTuple):
    """The number of the consumer at `address`."""

    address: str


# Only linking knows the numbers that these stand for.
Symbol = Field | Builtin | Added | Target
Code = tuple[bytes | Symbol, ...]
Constant = int | float | str

_SMALL = [bytes([number]) for number in range(0x80)]


def uint(number: int) -> bytes:
    """Encodes as unsigned LEB128."""
    if number < 0x80:
        return _SMALL[number]
    data = bytearray()
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    data.append(number)
    return bytes(data)


def text(string: str) -> bytes:
    data = string.encode()
    return uint(len(data)) + data


def double(number: float) -> bytes:
    return struct.pack("!d", number)


def constant(value: Constant) -> bytes:
    if isinstance(value, str):
        return text(value)
    return bytes(values.NUMBER.read(int(value) if isinstance(value, bool) else value))


def constants(items: Sequence[Constant]) -> bytes:
    return uint(len(items)) + b"".join(map(constant, items))


def listed(items: Sequence[Code]) -> Code:
    return (uint(len(items)), *chain.from_iterable(items))


def resolve(code: Iterable[bytes | Symbol], numbers: Mapping[Symbol, int], added: int) -> bytes:
    """Encodes `code`. The columns that a stage adds start with number `added`."""
    return b"".join(
        part
        if isinstance(part, bytes)
        else uint(added + part.number if isinstance(part, Added) else numbers[part])
        for part in code
    )
