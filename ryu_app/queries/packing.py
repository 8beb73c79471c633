"""Coalescing: how the events for each consumer are packed into datagrams."""

from ryu_app.queries import code
from ryu_app.queries.compiler import Module
from ryu_app.queries.declarations import Address, Stream
from ryu_app.queries.errors import mistake
from ryu_app.queries.formats import Format

NONE = code.uint(0)


def _encode(stream: Stream, format: Format | None) -> bytes:
    if not stream.settings["coalesce"]:
        return NONE
    if not format:
        raise mistake(stream.at, "a datagram cannot mix formats; use a stream for each")
    if not format.packs:
        cause = f"{format.name.upper()} has one event to a datagram; remove coalesce"
        raise mistake(stream.at, cause)
    sizes = code.uint(stream.settings["coalesce"]) + code.uint(stream.settings["max_size"])
    return sizes + format.encode({name: each.default for name, each in format.settings.items()})


def settle(module: Module, known: dict[Address, tuple[bytes, Stream]]) -> None:
    """Adds the packing for each consumer of `module` to `known`, with a stream that asks for it."""
    for stream, format in module.formats().items():
        packing = _encode(stream, format)
        for address in stream.addresses:
            other_packing, other = known.setdefault(address, (packing, stream))
            if other_packing != packing:
                cause = f"the stream {other.name} sends to {address} too"
                raise mistake(stream.at, f"{cause}; give both one format, coalesce and max_size")
