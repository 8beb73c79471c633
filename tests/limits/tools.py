"""The limits of the tools that need no controller."""

import json
import socket
from contextlib import contextmanager
from unittest.mock import Mock

import pytest

from evs_tools import frames
from evs_tools.errors import EvsError
from evs_tools.testbeds.guests.agent import GuestHost
from evs_tools.testbeds.hosts import SINK
from evs_tools.traffic import tool
from tests.limits.lab import SOURCE
from tests.limits.table import check, refusal


@contextmanager
def receiver():
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{listener.getsockname()[1]}"


@refusal("A CSV file", slow="taken")
def csv_file(lab, n):
    rows = "value,note\n" + f"1,{'x' * 997}\n" * (n // 1000 - 1)
    assert lab.evs("events", lab.file(rows.ljust(n, "\n"))).count("\n") == n // 1000 - 1


@refusal("Lines of a CSV file", slow="taken")
def csv_lines(lab, n):
    assert lab.evs("events", lab.file("value\n" + "1\n" * (n - 1))).count("\n") == n - 1


@refusal("A cell of a CSV file", says="131072")
def csv_cell(lab, n):
    assert lab.evs("events", lab.file(f"value,note\n1,{'x' * n}\n")) == "VALUE,1,\n"


@refusal("A number in a CSV file")
def csv_number(lab, n):
    assert lab.evs("events", lab.file(f"value\n{'1' * n}\n")) == f"VALUE,{'1' * n},\n"


@refusal("An IP packet for `evs replay`", says="65521 bytes")
def packet(lab, n):
    payload = "x" * (n - 28)
    (capture := lab.file().with_suffix(".pcap")).write_bytes(
        frames.pcap([frames.udp(payload.encode())])
    )
    assert json.loads(lab.evs("replay", lab.file(SOURCE), capture))["payload"] == payload


@refusal("A row for `evntsrc`", says="1400 bytes")
def row(lab, n):
    with receiver() as address:
        lab.run(tool("evntsrc"), "--to", address, "--csv", lab.file("T," + "1" * (n - 2)))


@refusal("Events in a run of `evntsrc`", says="1073741824", valid=False)
def events(lab, n):
    """With nowhere to send them, it stops once it has read its options."""
    lab.run(tool("evntsrc"), "--count", n)


@refusal("Gates of a rule for `evntbroker`", valid=False)
def broker_gates(lab, n):
    """Its address is taken, so it stops once it has read its rules."""
    with receiver() as address:
        rules = lab.file("set_min:1 " * n)
        lab.run(tool("evntbroker"), "--listen", address, "--to", address, "--rules", rules)


@check("A file that is copied to a guest")
def guest_file(lab, n):
    guest = GuestHost(SINK, agent := Mock())
    guest.put(lab.file(size=n))
    with pytest.raises(EvsError, match=f"{n >> 20} MiB"):
        guest.put(lab.file(size=n + 1))
    assert agent.write.call_count == 1
