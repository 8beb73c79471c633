"""Joins the compiled files that apply to a switch into the image of its one program."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import xxhash

from ryu_app.errors import BadInput
from ryu_app.queries import code, index, packing
from ryu_app.queries.code import Builtin, Field, Symbol, Target
from ryu_app.queries.compiler import Module
from ryu_app.queries.declarations import Address, Source, Stream
from ryu_app.queries.errors import mistake
from ryu_app.queries.statements import Action, Part, Statement
from ryu_app.queries.terms import Predicate

KIND, NAME = "program", "queries"  # Of the switch's object.

# Over all the files of a switch.
MAX_SOURCES = 1000
MAX_TYPES = 10_000  # That the sources at one address name.
MAX_STATEMENTS = 200_000
MAX_TARGETS = 100_000

_MAGIC = b"EVSQ\x01"

MacOf = Callable[[Address], bytes | None]


class Placed(NamedTuple):
    module: Module
    statement: Statement
    part: Part


@dataclass
class Listener:
    """The sources at one address."""

    address: Address
    sources: dict[Source, list[Placed]] = field(default_factory=dict)
    virtual: bool = False

    @property
    def first(self) -> Source:
        return next(iter(self.sources))

    @property
    def mac(self) -> bytes:
        """The MAC address that every switch answers with, if the address is virtual."""
        return b"\x0e\x58" + xxhash.xxh32_digest(self.address.ip.packed)


def _peer(address: Address, mac: bytes) -> bytes:
    ip = address.ip.packed.ljust(16, b"\0")
    return code.uint(address.ip.version == 6) + ip + mac + address.port.to_bytes(2)


def _check_count(count: int, most: int, what: str) -> None:
    if count > most:
        raise BadInput(
            f"a switch takes at most {most:,} {what}, in all files; this makes {count:,}"
        )


class Program:
    """Raises BadInput if the modules disagree, or are too much together."""

    def __init__(self, modules: Sequence[Module]) -> None:
        self.modules = modules
        self.listeners: dict[Address, Listener] = {}
        self.targets: dict[Address, int] = {}
        self.hosts: set[tuple[str, int | None]] = set()  # With their VLANs.
        _check_count(sum(len(m.sources) for m in modules), MAX_SOURCES, "sources")
        _check_count(sum(len(m.statements) for m in modules), MAX_STATEMENTS, "statements")
        for module in modules:
            for source in module.sources.values():
                self._listen(module, source)
            for statement in module.statements:
                for part in statement.parts:
                    placed = Placed(module, statement, part)
                    self.listeners[part.source.address].sources[part.source].append(placed)

        for address, listener in self.listeners.items():
            n_types = sum(len(source.types or ()) for source in listener.sources)
            _check_count(n_types, MAX_TYPES, f"types at {address}")

        owned = {address.ip for address, each in self.listeners.items() if each.virtual}
        self._packings: dict[Address, tuple[bytes, Stream]] = {}
        for module in modules:
            try:
                packing.settle(module, self._packings)
            except BadInput as error:
                raise self._within(module, error) from None
            for stream, address in ((s, a) for s in module.formats() for a in s.addresses):
                if address.ip in owned:
                    cause = f"{address.ip} is a VIRTUAL source's, so no host is there; use another"
                    raise self._within(module, mistake(stream.at, cause))
                self.targets.setdefault(address, len(self.targets))
                self.hosts.add((address.host, stream.vlan))
        _check_count(len(self.targets), MAX_TARGETS, "consumers")

    def _within(self, module: Module, error: BadInput) -> BadInput:
        return error.at(module.name) if len(self.modules) > 1 else error

    def _listen(self, module: Module, source: Source) -> None:
        listener = self.listeners.setdefault(source.address, Listener(source.address))
        listener.sources[source] = []
        listener.virtual |= source.virtual and not module.observes
        other = listener.first
        if source.format.encode(source.settings) != other.format.encode(other.settings):
            cause = (
                f"the source {other.name} reads {source.address} as {other.format.name.upper()}; "
                "give all sources at an address one format, with the same settings"
            )
            raise self._within(module, mistake(source.at, cause))

    def image(self, dpid: int, mac_of: MacOf) -> bytes:
        macs = {address: mac_of(address) for address in self.targets}
        numbers: dict[Symbol, int] = {Target(str(a)): number for a, number in self.targets.items()}
        parts = [_MAGIC, b"\x0e\x57", xxhash.xxh32_digest(dpid.to_bytes(8))[:2]]
        parts.append(code.uint(len(macs)))
        for address, mac in macs.items():
            parts += code.text(str(address)), _peer(address, mac or bytes(6)), code.uint(bool(mac))
            parts.append(self._packings[address][0])
        parts.append(code.constants([str(address) for address in self.listeners]))
        unresolved = {address for address, mac in macs.items() if not mac}
        parts += [_listener(each, numbers, unresolved) for each in self.listeners.values()]
        return b"".join(parts)


def _listener(listener: Listener, numbers: dict[Symbol, int], unresolved: set[Address]) -> bytes:
    sources, first = listener.sources, listener.first
    in_turn = any(
        len(each.statement.parts) > 1
        and all(part.source in sources for part in each.statement.parts)
        for placed in sources.values()
        for each in placed
    )
    parts = [_peer(listener.address, listener.mac), bytes([listener.virtual, in_turn])]
    parts += first.format.encode(first.settings), code.uint(len(sources))
    parts += [_SourceWriter(placed, numbers, unresolved).write() for placed in sources.values()]

    for_all = [number for number, source in enumerate(sources) if source.types is None]
    by_type = defaultdict(list)
    for number, source in enumerate(sources):
        for name in source.types or ():
            by_type[name].append(number)
    parts.append(code.constants(list(by_type)))
    spelt = [code.uint(number) for number in range(len(sources))]
    for cover in [for_all, *(sorted(own + for_all) for own in by_type.values())]:
        parts += code.uint(len(cover)), b"".join(map(spelt.__getitem__, cover))
    return b"".join(parts)


class _SourceWriter:
    def __init__(
        self, placed: Sequence[Placed], numbers: dict[Symbol, int], unresolved: set[Address]
    ) -> None:
        used = {symbol for each in placed for symbol in (*each.part.where.code, *each.part.code)}
        self._fields = sorted(symbol for symbol in used if isinstance(symbol, Field))
        self._builtins = sorted(symbol for symbol in used if isinstance(symbol, Builtin))
        self._placed = placed
        self._unresolved = unresolved
        self._numbers = numbers
        columns: list[Symbol] = [*self._fields, *self._builtins]
        numbers.update((symbol, number) for number, symbol in enumerate(columns))

    def write(self) -> bytes:
        parts = [code.uint(len(self._fields))]
        for each in self._fields:
            parts += code.uint(each.type), code.uint(each.position), code.text(each.name)
        parts.append(bytes([len(self._builtins), *(each.number for each in self._builtins)]))
        drops = [each for each in self._placed if each.statement.action is Action.DROP]
        others = [each for each in self._placed if each.statement.action is not Action.DROP]
        return b"".join([*parts, self._phase(drops), self._phase(others)])

    def _resolve(self, pieces: code.Code) -> bytes:
        return code.resolve(pieces, self._numbers, len(self._fields) + len(self._builtins))

    def _statement(self, placed: Placed, where: Predicate) -> bytes:
        module, statement, part = placed
        # Until its stream's host has answered, a redirect leaves the originals alone.
        consumes = statement.consumes and not (
            self._unresolved
            and any(self._unresolved.intersection(s.addresses) for s in statement.streams)
        )
        head = code.text(statement.name) + bytes([statement.action, module.observes, consumes])
        return self._resolve((head, *where.code, *part.code))

    def _phase(self, placed: Sequence[Placed]) -> bytes:
        plain, layers = index.arrange([each.part.where for each in placed])
        parts = [code.uint(len(plain))]
        parts += [self._statement(placed[number], placed[number].part.where) for number in plain]
        parts.append(code.uint(len(layers)))
        for subject, entries in layers:
            parts += self._resolve(subject.code), code.uint(len(entries))
            parts += [self._statement(placed[entry.number], entry.rest) for entry in entries]
            parts += [code.double(entry.low) + code.double(entry.high) for entry in entries]
        return b"".join(parts)
