"""Builds evntsrc, evntsink and evntbroker, and runs them on a testbed's hosts."""

import functools
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evs_tools import paths, process
from evs_tools.cc import compile_c
from evs_tools.errors import EvsError
from evs_tools.process import Arg
from evs_tools.testbeds.base import EVENT_PORT, Testbed
from evs_tools.testbeds.hosts import BROKER, SINK, SOURCE, Host

TOOLS = {
    "evntsrc": ("evntsrc", "events", "histogram", "nats", "tool"),
    "evntsink": ("evntsink", "histogram", "nats", "tool"),
    "evntbroker": ("evntbroker", "rules", "tool"),
}
NATS_PORT = 4222
_ECHO_PORT = EVENT_PORT + 1

Report = dict[str, Any]


@functools.cache
def tool(name: str) -> Path:
    """Returns one of TOOLS, linked statically so that it also runs in a guest."""
    sources = [paths.PACKAGE / "evnt" / f"{part}.c" for part in TOOLS[name]]
    return compile_c(name, sources, static=True, engine=name == "evntbroker")


@dataclass
class Listener:
    """What a tool printed, which is known once its `with` block has ended."""

    report: Report = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)


@contextmanager
def listening(host: Host, name: str, *args: Arg) -> Iterator[Listener]:
    """Runs evntsink or evntbroker on `host`. It is ready when the block begins."""
    listener = Listener()
    with ThreadPoolExecutor(1) as reader, host.start(host.put(tool(name)), *args) as job:
        if (line := job.readline()) != "ready\n":
            raise EvsError(f"{name} did not start: {line.strip()}")
        output = reader.submit(job.wait, 24 * 3600)
        try:
            yield listener
        finally:
            job.terminate()
            *listener.lines, summary = output.result().removesuffix("\n").split("\n")
        listener.report = json.loads(summary)


def send(host: Host, to: str, *args: Arg, timeout: float = 120) -> Report:
    """Runs evntsrc on `host`, and returns its summary."""
    output = host.run(host.put(tool("evntsrc")), "--to", to, *args, timeout=timeout)
    return dict(json.loads(output))


def introduce(testbed: Testbed) -> None:
    """Makes the hosts exchange datagrams, so that they and the switch know every address."""
    for sender, receiver in ((SOURCE, SINK), (SOURCE, BROKER), (BROKER, SINK)):
        address, host = f"{receiver.ip}:9", testbed.hosts[receiver]
        with process.scratch_dir() as scratch:
            (scratch / "one").write_text("1")
            wait = ("--expect", host.put(scratch / "one"), "--linger", 20000)
            with listening(host, "evntsink", "--listen", address, *wait) as listener:
                send(testbed.hosts[sender], address, "--count", 1, "--type", "HELLO")
        if listener.report["missing"]:
            raise EvsError(f"the {sender.name} cannot reach the {receiver.name}")


@dataclass
class Delivery:
    """The outcome of stream()."""

    source: Report
    sink: Report
    latency: Report  # The sink's report, or on a round trip that of the source's host.
    datagrams: list[str]  # Those that reached the sink, if they were asked for.


def stream(
    testbed: Testbed,
    rows: Sequence[str],
    expected: Sequence[bool],
    rate: int,
    *,
    warm_up: int = 0,
    linger_ms: int = 2000,
    keep: bool = False,
    nats: bool = False,
) -> Delivery:
    """Sends `rows` of "type,attr1,attr2" from the source to the broker's address, `rate` a second,
    and checks that those `expected` reach the sink.

    The first `warm_up` do not count toward latency. The sink waits `linger_ms` for a missing
    event, and with `keep` returns what it got. With `nats`, a NATS server is the broker."""
    to, listen = f"{BROKER.ip}:{EVENT_PORT}", f"{SINK.ip}:{EVENT_PORT}"
    protocol = ["--nats", "events"] if nats else []
    if nats:
        to = listen = f"{BROKER.ip}:{NATS_PORT}"
    extras = [*protocol, *(["--print"] if keep else [])]

    with process.scratch_dir() as scratch, ExitStack() as stack:
        (scratch / "events").write_text("\n".join(rows), encoding="utf-8")
        (scratch / "expected").write_text("".join("01"[e] for e in expected))

        def sink_on(host: Host, address: str, *args: Arg) -> Listener:
            checks = ("--expect", host.put(scratch / "expected"), "--linger", linger_ms)
            options = ("--listen", address, "--warm-up", warm_up, *checks, *args)
            return stack.enter_context(listening(host, "evntsink", *options))

        if testbed.round_trip:
            back = f"{SOURCE.ip}:{_ECHO_PORT}"
            timer = sink_on(testbed.source, back)
            sink = sink_on(testbed.sink, listen, *extras, "--echo", back)
        else:
            timer = sink = sink_on(testbed.sink, listen, *extras)
        events = ("--csv", testbed.source.put(scratch / "events"), "--rate", rate)
        timeout = 120 + len(rows) / (rate or testbed.rate)
        source = send(testbed.source, to, *events, *protocol, timeout=timeout)
    return Delivery(source, sink.report, timer.report, sink.lines)
