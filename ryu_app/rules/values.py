"""The kinds of value in a rule: how each is read, encoded and described in OpenAPI."""

import base64
import re
import socket
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import xxhash

from ryu_app.errors import BadInput, show, unknown
from ryu_app.rules.body import INT64, MAX_DIGITS, exact_number, too_many_digits

_DECIMAL = re.compile(r"[-+]?(\d++\.?\d*+|\.\d++)([eE][-+]?\d++)?", re.ASCII)
_MAC = re.compile(r"[0-9a-fA-F]{1,2}([:-][0-9a-fA-F]{1,2}){5}")
_INTEGER, _DOUBLE = struct.Struct("!Qq"), struct.Struct("!Qd")


class Kind(NamedTuple):
    read: Callable[[Any], Any]
    schema: dict[str, Any]


def unsigned(bits: int, names: dict[str, int] | None = None, top: int | None = None) -> Kind:
    """An integer, a string that holds one in any base, or one of `names`."""
    highest = 2**bits - 1 if top is None else top

    def read(value: Any) -> int:
        number = value
        if isinstance(value, str):
            if len(value) > MAX_DIGITS:
                raise too_many_digits()
            if names and value.upper() in names:
                return names[value.upper()]
            try:
                number = int(value, 0)
            except ValueError:
                if names:
                    raise unknown("name", value, (n for n in names if n[:3] != "OFP")) from None
        if type(number) is not int:
            raise BadInput(f"{show(value)} is not an integer")
        if not 0 <= number <= highest:
            raise BadInput(f"{show(value)} is out of range; use 0 to {highest}")
        return number

    integer = {"type": "integer", "minimum": 0, "maximum": highest}
    return Kind(read, {"anyOf": [integer, {"type": "string"}]})


def choice(what: str, names: dict[str, Any]) -> Kind:
    def read(value: Any) -> Any:
        if not isinstance(value, str) or value.upper() not in names:
            raise unknown(what, value, names)
        return names[value.upper()]

    return Kind(read, {"enum": list(names)})


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise BadInput(f"{show(value)} is not a string; put it in quotes")
    return value


def _mac(value: Any) -> int:
    if not _MAC.fullmatch(_text(value)):
        raise BadInput(f'{show(value)} is not a MAC address such as "02:00:00:00:00:01"')
    return int.from_bytes(bytes(int(part, 16) for part in re.split("[:-]", value)))


def _address(family: int, name: str, example: str) -> Kind:
    def read(value: Any) -> int:
        try:
            return int.from_bytes(socket.inet_pton(family, _text(value)))
        except (OSError, ValueError):
            raise BadInput(f'{show(value)} is not an {name} address such as "{example}"') from None

    return Kind(read, {"type": "string", "format": name.lower()})


def _number(value: Any) -> bytes:
    if isinstance(value, str) and _DECIMAL.fullmatch(value):
        value = exact_number(value)
    elif type(value) is float or (type(value) is int and value not in INT64):
        value = exact_number(str(int(value) if value % 1 == 0 else value))
    if type(value) is int:
        return _INTEGER.pack(1, value)
    if type(value) is float:
        return _DOUBLE.pack(2, value)
    raise BadInput(f"{show(value)} is not a number")


def decode_number(data: bytes) -> int | float:
    number: int | float = (_INTEGER if data[7] == 1 else _DOUBLE).unpack_from(data)[1]
    return number


def _event_type(value: Any) -> bytes:
    try:
        name = _text(value).encode()
    except UnicodeEncodeError:
        raise BadInput(f"{show(value)} is not valid Unicode") from None
    if not 1 <= len(name) <= 255:
        raise BadInput(f"an event type has 1 to 255 bytes, not {len(name)}")
    if b"," in name or name.strip(b" ") != name:
        raise BadInput(f"no event has the type {show(value)}; remove commas and outer spaces")
    if len(name) > 31:
        return bytes([len(name)]) + name[:15] + xxhash.xxh3_128_digest(name)
    return bytes([len(name)]) + name.ljust(31, b"\0")


def decode_event_type(data: bytes) -> str:
    """Returns the name, or of a long one the start, which is all that the switch keeps."""
    if data[0] > 31:
        return f"{data[1:16].decode(errors='replace')}...{data[16:].hex()}"
    return data[1 : 1 + data[0]].decode(errors="backslashreplace")


def payload(data: str, data_type: str) -> bytes:
    """Returns the bytes of an experimenter action or message."""
    try:
        return base64.b64decode(data) if data_type == "base64" else data.encode("ascii")
    except ValueError:
        raise BadInput(f"data: {show(data)} is not {data_type}") from None


U8, U16, U32, U64 = unsigned(8), unsigned(16), unsigned(32), unsigned(64)
DATA_TYPE = choice("data type", {"ASCII": "ascii", "BASE64": "base64"})
TEXT = Kind(_text, {"type": "string"})
MAC = Kind(_mac, {"type": "string", "examples": ["02:00:00:00:00:01"]})
IPV4 = _address(socket.AF_INET, "IPv4", "10.1.1.1")
IPV6 = _address(socket.AF_INET6, "IPv6", "fd00::1")
NUMBER = Kind(_number, {"type": ["number", "string"]})
EVENT_TYPE = Kind(_event_type, {"type": "string", "minLength": 1, "maxLength": 255})
