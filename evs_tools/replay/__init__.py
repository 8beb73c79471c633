"""Runs queries on recorded packets, in a real switch that needs no privileges."""

import json
import mmap
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple, Self

from evs_tools import frames
from evs_tools.build import Build
from evs_tools.replay.capture import Reassembler
from evs_tools.replay.records import RECORD
from evs_tools.switch import DUMMY, Switch
from ryu_app.queries import flows, linker
from ryu_app.queries.compiler import Module
from ryu_app.queries.declarations import Address
from ryu_app.queries.formats import Format

BRIDGE = "br0"
IN, OUT = 1, 2  # OpenFlow ports.

_CHUNK = 20_000  # Packets in one command.
_TARGET = b"\x0e\x59\0"  # Starts the MAC address of a stream's consumer; its number follows.


class Clock(IntEnum):
    ADVANCE = 0  # Time passes.
    STEP = 1  # The wall clock is set, and no time passes.
    START = 2  # It is set, and nothing came before.
    END = 3  # Time passes, and nothing comes after.


class Event(NamedTuple):
    stream: str | None  # None if it went on its way.
    payload: bytes
    source: str
    destination: str


def control(switch: Switch, command: str, data: bytes = b"", **arguments: Any) -> Any:
    """Runs one of the switch's control commands on BRIDGE, without a controller."""
    (file := switch.rundir / "control.data").write_bytes(data)
    request = json.dumps({"command": command, **arguments})
    return json.loads(switch.appctl("evs/control", BRIDGE, request, file, timeout=None))


def install(
    switch: Switch, program: linker.Program, mac_of: linker.MacOf, others: Iterable[str]
) -> None:
    """Makes `program` live on BRIDGE, with the flows `others` beneath its own."""
    control(switch, "object/put", program.image(0, mac_of), kind=linker.KIND, name=linker.NAME)
    table = "\n".join([*map(str, flows.flows_of(program)), *others])
    switch.ofctl("--bundle", "replace-flows", BRIDGE, "-", input=table)
    switch.appctl("evs/sync", BRIDGE)


class Replay:
    """A switch that sends all that comes in at port IN to port OUT, on a clock that we set."""

    def __init__(self, build: Build) -> None:
        self.switch = Switch(build, args=DUMMY)
        self._offset = frames.PCAP_HEADER_LEN
        self._reassembler = Reassembler()
        self._numbers: dict[Address, int] = {}
        self._streams: dict[bytes, tuple[str, Format | None]] = {}
        self._sources: dict[str, Format] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # The port writes each frame by itself, which takes half as long in memory as on disk.
            self._output = os.memfd_create("out.pcap")
            stack.callback(os.close, self._output)
            output = f"/proc/{os.getpid()}/fd/{self._output}"
            switch = stack.enter_context(self.switch)
            settings = "type=dummy", "mtu_request=65535"
            switch.add_bridge(BRIDGE, "fail_mode=secure")
            switch.add_port(BRIDGE, f"p{IN}", IN, *settings)
            switch.add_port(BRIDGE, f"p{OUT}", OUT, *settings, f"options:tx_pcap={output}")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _mac_of(self, address: Address) -> bytes:
        return _TARGET + self._numbers.setdefault(address, len(self._numbers)).to_bytes(3)

    def load(self, modules: Sequence[Module], others: Iterable[str] = ()) -> None:
        """Makes `modules` the queries, and `others` the user's own flows."""
        program = linker.Program(modules)
        for module in reversed(modules):
            for stream, format in reversed(module.formats().items()):
                self._streams |= {self._mac_of(a): (stream.name, format) for a in stream.addresses}
        self._sources = {str(a): each.first.format for a, each in program.listeners.items()}
        install(self.switch, program, self._mac_of, [f"priority=0,actions={OUT}", *others])
        # With no controller to wait for, this switch is the whole network.
        control(self.switch, "object/ask", kind=linker.KIND, name=linker.NAME, question="alone")

    def set_clock(self, time: int, how: Clock = Clock.ADVANCE) -> None:
        """`time` is in nanoseconds since the epoch. Timers that are due then run."""
        control(self.switch, "replay", RECORD.pack(time, how, 0))

    def feed(self, packets: Iterable[tuple[int, bytes]]) -> Iterator[Event]:
        """Receives frames, each at its time, and yields what comes out."""
        records = (RECORD.pack(time, IN, len(frame)) + frame for time, frame in packets)
        for events in self.play(iter(lambda: b"".join(islice(records, _CHUNK)), b"")):
            yield from events

    def play(self, batches: Iterator[bytes]) -> Iterator[list[Event]]:
        """Yields what comes of each batch of records, while the switch works on the next."""

        def receive() -> bytes | None:
            if (batch := next(batches, None)) is None:
                return None
            control(self.switch, "replay", batch)
            return self._take()

        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(receive)
            while (data := coming.result()) is not None:
                coming = pool.submit(receive)
                yield self._events(frames.unpack_records(data, 0))

    def _take(self) -> bytes:
        """Returns the pcap records that have come out since the last call, and frees them."""
        start, end = self._offset, os.fstat(self._output).st_size
        if start >= end:
            return b""
        self._offset, page = end, start - start % mmap.PAGESIZE
        with mmap.mmap(self._output, end - page, offset=page) as pages:
            data = pages[start - page :]
            pages.madvise(mmap.MADV_REMOVE, 0, end - page - end % mmap.PAGESIZE)
        return data

    def sent(self) -> list[bytes]:
        """Returns the frames that have come out since the last call."""
        return frames.unpack_records(self._take(), 0)

    def collect(self) -> list[Event]:
        """Returns the events that have come out since the last call."""
        return self._events(self.sent())

    def _events(self, sent: list[bytes]) -> list[Event]:
        streams, sources, new = self._streams.get, self._sources.get, tuple.__new__
        return [
            new(Event, (stream, each, source, destination))
            for mac, source, destination, payload in self._reassembler.datagrams(sent)
            for stream, format in [streams(mac) or (None, sources(destination))]
            for each in (format.events(payload) if format else [payload])
        ]

    def counters(self) -> Any:
        return control(self.switch, "object/show", kind=linker.KIND, name=linker.NAME, limit=2**31)
