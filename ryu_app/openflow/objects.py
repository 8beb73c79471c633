"""The patched switch's named objects: what gates need that is too large for an action."""

from collections.abc import Callable, Mapping

import xxhash

from ryu_app.errors import Refused
from ryu_app.openflow import wire
from ryu_app.openflow.connection import Connection

_PART = 64_000  # An OpenFlow message ends at 64 KiB.


def digest(data: bytes) -> str:
    """Returns what the switch calls an object made from `data`."""
    return xxhash.xxh3_128_hexdigest(data)


def digests(connection: Connection, kind: str) -> dict[str, str]:
    """Returns the digest of each object of one kind that the switch holds, by name."""
    reply = connection.control("object/list")
    with wire.reading():
        return {each["name"]: each["digest"] for each in reply["objects"] if each["kind"] == kind}


def put(connection: Connection, kind: str, name: str, data: bytes) -> None:
    """Adds or replaces an object, and returns once every packet meets it."""
    for offset in range(0, len(data) or 1, _PART):
        part = data[offset : offset + _PART]
        connection.control("object/put", part, kind=kind, name=name, offset=offset, size=len(data))


def delete(connection: Connection, kind: str, name: str) -> None:
    """Deletes an object, if the switch has it."""
    if name in digests(connection, kind):
        connection.control("object/delete", kind=kind, name=name)


def restore(
    connection: Connection, kind: str, wanted: Mapping[str, str], load: Callable[[str], bytes]
) -> dict[str, str]:
    """Sends each object whose digest is not the `wanted` one, getting its data from `load`.

    Returns the switch's refusals, by name."""
    held = digests(connection, kind)
    refusals = {}
    for name in wanted:
        if held.get(name) != wanted[name]:
            try:
                put(connection, kind, name, load(name))
            except Refused as error:
                refusals[name] = str(error)
    return refusals
