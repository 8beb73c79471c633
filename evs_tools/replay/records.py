"""Reads a capture as records for the switch's replay command."""

import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

from evs_tools import process, readers
from evs_tools.errors import EvsError

RECORD = struct.Struct("!QII")  # The head of one: nanoseconds, an OpenFlow port and a length.


def batches(capture: Path, port: int) -> Iterator[bytes]:
    """Yields the records of the packets that are not TCP, about a megabyte at a time."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with process.running(readers.records(), capture, port, stdin=None, **pipes) as child:
        assert child.stdout and child.stderr
        while head := child.stdout.read(8):
            yield child.stdout.read(int.from_bytes(head))
        if child.wait():
            raise EvsError(child.stderr.read().decode().removeprefix("records: ").strip())
