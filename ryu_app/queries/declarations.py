"""CREATE SOURCE and CREATE STREAM."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import xxhash

from ryu_app.errors import show
from ryu_app.queries import settings, terms
from ryu_app.queries.code import Builtin, Field, Type
from ryu_app.queries.errors import Place, mistake
from ryu_app.queries.formats import FORMATS, Format
from ryu_app.queries.syntax import Node, Word, look_up, place_of, unquote
from ryu_app.queries.terms import Value

MAX_COLUMNS = 60
MAX_CONSUMERS = 256

BUILTINS = {
    "type": Builtin(0, Type.TEXT),
    "payload": Builtin(1, Type.TEXT),
    "sender": Builtin(2, Type.TEXT),
    "sender_port": Builtin(3, Type.INT),
}
# By default, a packed datagram fits a 1,500-byte MTU over IPv6, with room to spare.
_PACKING = {"coalesce": settings.duration(0), "max_size": settings.whole(64, 8192, default=1432)}
_TYPES = {
    **dict.fromkeys(("FLOAT", "DOUBLE", "REAL"), Type.FLOAT),
    **dict.fromkeys(("INT", "INTEGER", "BIGINT"), Type.INT),
    **dict.fromkeys(("BOOL", "BOOLEAN"), Type.BOOL),
    **dict.fromkeys(("TEXT", "STRING", "VARCHAR"), Type.TEXT),
}
_ADDRESS = re.compile(r"(?:([0-9.]+)|\[([0-9a-fA-F.]*:[0-9a-fA-F:.]+)\]):([0-9]{1,5})")

# Many streams share a few hosts, and ipaddress is slow.
_read_ip = lru_cache(1024)(ipaddress.ip_address)
_write_ip = lru_cache(1024)(str)


class Address(NamedTuple):
    ip: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    @property
    def host(self) -> str:
        return _write_ip(self.ip)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if self.ip.version == 6 else f"{self.host}:{self.port}"


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    at: Place
    address: Address
    format: Format
    settings: Mapping[str, Any]
    types: tuple[str, ...] | None  # None for all.
    columns: Mapping[str, Value]
    virtual: bool

    @cached_property
    def digest(self) -> bytes:
        """Changes with the events that the source covers."""
        meaning = str(self.address), self.format.encode(self.settings), self.types
        return xxhash.xxh3_64_digest(repr(meaning).encode())


@dataclass(frozen=True, eq=False)
class Stream:
    name: str
    at: Place
    addresses: tuple[Address, ...]
    format: Format | None
    settings: Mapping[str, Any]
    partition: Node | None
    vlan: int | None


def _address(token: Word) -> Address:
    text = unquote(token)
    try:
        found = _ADDRESS.fullmatch(text)
        if found and 0 < int(found[3]) < 65536:
            ip = _read_ip(found[1] or found[2])
            if not ip.is_unspecified:
                return Address(ip, int(found[3]))
    except ValueError:
        pass
    forms = "'10.1.1.3:9877' or '[fd00::3]:9877'"
    raise mistake(place_of(token), f"{show(text)} is not a host's address and port; write {forms}")


def _clauses(statement: Node, clauses: list[Node], *required: str) -> dict[str, Node]:
    by_kind: dict[str, Node] = {}
    for clause in clauses:
        if by_kind.setdefault(clause.kind, clause) is not clause:
            raise mistake(clause.at, f"{clause.parts[0].upper()} is given twice; remove one")
    for kind in required:
        if kind not in by_kind:
            example = {"at": "AT '10.1.1.3:9877'", "format": "FORMAT EVNT"}[kind]
            raise mistake(statement.at, f"{kind.upper()} is missing; add one such as {example}")
    return by_kind


def _settings(clauses: dict[str, Node], known: Mapping[str, settings.Setting]) -> dict[str, Any]:
    given = clauses["options"].parts[1:] if "options" in clauses else ()
    return settings.read(given, known)


def _columns(declared: Node | None, format: Format) -> dict[str, Value]:
    fields = {field.name: field for field in format.fields}
    if declared and not format.has_columns:
        raise mistake(declared.at, f"{format.name.upper()} has no columns to declare; remove them")
    for position, column in enumerate(declared.parts if declared else ()):
        name, kind, path = column.parts
        if name.text in fields or name.text == "type":
            fix = "rename it" + (", and add PATH if events call it that" if format.fields else "")
            raise mistake(name.at, f"the source has a column {show(name.text)} already; {fix}")
        if position == MAX_COLUMNS:
            raise mistake(name.at, f"a source has at most {MAX_COLUMNS} columns")
        external = format.locate(unquote(path)) if path else name.text
        if external is None:
            raise mistake(place_of(path), """this is no path; write one such as 'a.b[0]["c.d"]'""")
        fields[name.text] = Field(position, external, look_up(kind, _TYPES, "type"))
    symbols: dict[str, Field | Builtin] = {**fields}
    symbols |= {name: each for name, each in BUILTINS.items() if name not in fields}
    return {name: terms.column(symbol, symbol.type) for name, symbol in symbols.items()}


def read_source(node: Node) -> Source:
    _, name, columns, *rest = node.parts
    clauses = _clauses(node, rest, "format", "at")
    format = look_up(clauses["format"].parts[1], FORMATS, "format")
    if len(clauses["at"].parts) > 2:
        raise mistake(clauses["at"].at, "a source has one address; declare one for each")
    address = _address(clauses["at"].parts[1])
    if "virtual" in clauses and address.ip.is_multicast:
        raise mistake(clauses["virtual"].at, "no host answers for a multicast address; remove this")

    types: tuple[str, ...] | None = (name.text,) if format.named else None
    if "types" in clauses:
        types = tuple(dict.fromkeys(map(unquote, clauses["types"].parts[1:]))) or None
    return Source(
        name.text,
        node.at,
        address,
        format,
        _settings(clauses, format.settings),
        types,
        _columns(columns, format),
        "virtual" in clauses,
    )


def read_stream(node: Node) -> Stream:
    _, name, *rest = node.parts
    clauses = _clauses(node, rest, "at")
    format = look_up(clauses["format"].parts[1], FORMATS, "format") if "format" in clauses else None
    addresses = tuple(dict.fromkeys(map(_address, clauses["at"].parts[1:])))
    if len(addresses) > MAX_CONSUMERS:
        raise mistake(clauses["at"].at, f"a stream has at most {MAX_CONSUMERS} consumers")
    if len(addresses) > 1 and "partition" not in clauses:
        fix = "add PARTITION BY, or declare a stream for each to send everything to all"
        raise mistake(clauses["at"].at, f"which consumer is to get an event? {fix}")

    vlan = clauses["vlan"].parts[1] if "vlan" in clauses else None
    if vlan and not (vlan.isdigit() and len(vlan) < 5 and 1 <= int(vlan) <= 4094):
        raise mistake(place_of(vlan), "a VLAN is from 1 to 4094")
    written = format or FORMATS["JSON"]
    return Stream(
        name.text,
        node.at,
        addresses,
        format,
        _settings(clauses, {**written.settings, **written.stream_settings, **_PACKING}),
        clauses.get("partition"),
        int(vlan) if vlan else None,
    )
