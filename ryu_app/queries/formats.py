"""The formats of events. A new one is an entry in FORMATS, and a file in the engine."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from ryu_app.queries import code
from ryu_app.queries.code import Field, Type
from ryu_app.queries.errors import Place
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


Settings = Mapping[str, Any]
# Gets the stream's name, its settings and what was selected, and returns what to write.
Arrange = Callable[[str, Settings, Sequence[Output]], Sequence[Output]]


class Format(NamedTuple):
    name: str  # In the engine.
    readable: bool = True
    arrange: Arrange | None = None  # None if it cannot be written.
    named: bool = False  # A source covers the type of its own name, unless it names others.
    has_columns: bool = True  # A source may declare some.
    fields: Sequence[Field] = ()  # Those that every source has, at positions from 128 up.
    settings: Mapping[str, Setting] = {}
    options: Callable[[Settings], bytes] = lambda _: b""  # For the engine's 'read_options'.
    events: Callable[[bytes], list[bytes]] = lambda payload: [payload]  # Splits a datagram.

    def encode(self, settings: Settings) -> bytes:
        return code.text(self.name) + self.options(settings)


def _as_selected(_: str, __: Settings, outputs: Sequence[Output]) -> Sequence[Output]:
    return outputs


def _with_type_first(stream: str, _: Settings, outputs: Sequence[Output]) -> Sequence[Output]:
    types = [each for each in outputs if each.name == "type" and each.value.type is Type.TEXT]
    first = types[0] if types else Output("type", literal(stream), Role.KEY, outputs[0].at)
    return [first, *(each for each in outputs if each is not first)]


FORMATS = {
    "EVNT": Format("evnt", arrange=_with_type_first, named=True),
    "JSON": Format("json", readable=False, arrange=_as_selected),
    "RAW": Format("raw", has_columns=False),
}
