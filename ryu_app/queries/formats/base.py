"""What the compiler knows of a format."""

import re
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from ryu_app.queries import code
from ryu_app.queries.code import Field, Type
from ryu_app.queries.errors import Place, mistake
from ryu_app.queries.settings import Setting
from ryu_app.queries.terms import Value, literal


class Role(IntEnum):
    VALUE = 0
    KEY = 1
    WINDOW_START = 2
    WINDOW_END = 3
    PARTIAL = 4


class Output(NamedTuple):
    """One value of a derived event."""

    name: str
    value: Value
    role: Role
    at: Place
    function: str = ""  # In the engine, if the value is a window's aggregate.


Settings = Mapping[str, Any]
# Gets the stream's name, its settings and what was selected, and returns what to write.
Arrange = Callable[[str, Settings, Sequence[Output]], Sequence[Output]]
# Gets a function's name and operands and the source's columns, and returns the call to make.
Rewrite = Callable[[str, list[Value], Mapping[str, Value]], tuple[str, list[Value]]]


class Format(NamedTuple):
    name: str  # In the engine.
    arrange: Arrange | None = None  # None if it cannot be written.
    named: bool = False  # A source covers the type of its own name, unless it names others.
    has_columns: bool = True  # A source may declare some.
    fields: Sequence[Field] = ()  # Those that every source has, at positions from 128 up.
    settings: Mapping[str, Setting] = {}
    stream_settings: Mapping[str, Setting] = {}  # More, for streams only.
    options: Callable[[Settings], bytes] = lambda _: b""  # For the engine's 'read_options'.
    events: Callable[[bytes], list[bytes]] = lambda payload: [payload]  # Splits a datagram.
    locate: Callable[[str], str | None] = lambda path: path  # For the engine; None if malformed.
    rewrite: Rewrite = lambda name, operands, _: (name, operands)
    packs: bool = False  # A datagram can hold several events.

    def encode(self, settings: Settings) -> bytes:
        return code.text(self.name) + self.options(settings)


def as_selected(_: str, __: Settings, outputs: Sequence[Output]) -> Sequence[Output]:
    return outputs


def take(outputs: list[Output], name: str, default: Value) -> Output:
    """Removes and returns the output `name`, which is text if and only if `default` is."""
    for output in outputs:
        if output.name == name:
            if (output.value.type is Type.TEXT) != (default.type is Type.TEXT):
                wanted = "a text" if default.type is Type.TEXT else "a number"
                raise mistake(output.at, f"in this format {name} is {wanted}; rename this with AS")
            outputs.remove(output)
            return output
    return Output(name, default, Role.KEY, Place(1, 1))


def take_type(outputs: list[Output], stream: str) -> Output:
    return take(outputs, "type", literal(stream))


def lines(quoted: bytes = b"") -> Callable[[bytes], list[bytes]]:
    """Returns what splits a datagram at the line ends outside matches of the pattern `quoted`.

    Only a match with a double quote in it can hold a line end."""
    line = re.compile(rb"(?:%s[^\n])+" % (quoted and quoted + b"|"), re.DOTALL)

    def split(payload: bytes) -> list[bytes]:
        found = line.findall(payload) if quoted and b'"' in payload else payload.split(b"\n")
        return [each.rstrip(b"\r") for each in found if each.strip()]

    return split
