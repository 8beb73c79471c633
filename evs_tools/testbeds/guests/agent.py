"""Runs commands in a guest through its agent. vm-images/agent.c describes the messages."""

import itertools
import os
import signal
import socket
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

from evs_tools import cache, process
from evs_tools.errors import EvsError
from evs_tools.process import Arg
from evs_tools.testbeds.hosts import Host, Job, Role

MAX_FILE = 32 << 20  # A guest keeps its files in memory.

_HEADER = struct.Struct("<IIiI")
_Type = IntEnum("_Type", ["RUN", "PUT", "SIGNAL", "OUTPUT", "EXIT"], start=0)


class Agent:
    """Our end of a guest's serial port. `obituary` tells why the guest stopped, if it does."""

    def __init__(self, port: socket.socket, obituary: Callable[[], str]) -> None:
        self.obituary = obituary
        self.changed = threading.Condition()  # Guards `gone` and the state of every job.
        self.gone = False
        self._port = port
        self._sending = threading.Lock()
        self._numbers = itertools.count(1)
        self.boot = _GuestJob(self, 0, ["the guest's boot"])  # Ends when the agent is ready.
        self._jobs = {0: self.boot}
        self._reader = threading.Thread(target=self._read, name="guest", daemon=True)
        self._reader.start()

    def close(self) -> None:
        self._port.shutdown(socket.SHUT_RDWR)
        self._reader.join()

    def start(self, argv: Sequence[Arg]) -> Job:
        words = [os.fsencode(str(arg)) for arg in argv]
        if any(b"\0" in word for word in words):
            raise ValueError("embedded null byte")
        return self._request(_Type.RUN, argv, b"\0".join([*words, b""]))

    def write(self, path: str, data: bytes) -> None:
        self._request(_Type.PUT, ["put", path], os.fsencode(path) + b"\0" + data).wait()

    def send(self, kind: _Type, job: int, value: int = 0, body: bytes = b"") -> None:
        # The reader notices a guest that has gone, and fails its jobs.
        with self._sending, suppress(OSError):
            self._port.sendall(_HEADER.pack(kind, job, value, len(body)) + body)

    def _request(self, kind: _Type, argv: Sequence[Arg], body: bytes) -> Job:
        number = next(self._numbers)
        job = self._jobs[number] = _GuestJob(self, number, argv)
        self.send(kind, number, body=body)
        return job

    def _read(self) -> None:
        with suppress(OSError), self._port.makefile("rb") as stream:
            while len(header := stream.read(_HEADER.size)) == _HEADER.size:
                kind, number, value, length = _HEADER.unpack(header)
                body = stream.read(length)
                with self.changed:
                    if kind == _Type.OUTPUT:
                        self._jobs[number].output += body
                    else:
                        self._jobs.pop(number).status = value
                    self.changed.notify_all()
        with self.changed:
            self.gone = True
            self.changed.notify_all()


class _GuestJob(Job):
    def __init__(self, agent: Agent, number: int, argv: Sequence[Arg]) -> None:
        self._agent = agent
        self._number = number
        self._argv = argv
        self.output = bytearray()
        self.status: int | None = None

    def readline(self) -> str:
        with self._agent.changed:
            self._agent.changed.wait_for(lambda: b"\n" in self.output or self._over())
            return self._take(self.output.find(b"\n") + 1 or len(self.output))

    def terminate(self) -> None:
        self._agent.send(_Type.SIGNAL, self._number, signal.SIGTERM)

    def wait(self, timeout: float = 120) -> str:
        if not self._ends_within(timeout):
            raise EvsError(f"{self._argv[0]} did not end within {timeout:g} s")
        if self.status is None:
            raise EvsError(self._agent.obituary())
        output = self._take(len(self.output))
        if self.status:
            raise process.CommandError(self._argv, self.status, output)
        return output

    def close(self) -> None:
        for how in (signal.SIGTERM, signal.SIGKILL):
            if not self._over():
                self._agent.send(_Type.SIGNAL, self._number, how)
                self._ends_within(10)

    def _over(self) -> bool:
        return self.status is not None or self._agent.gone

    def _ends_within(self, timeout: float) -> bool:
        with self._agent.changed:
            return self._agent.changed.wait_for(self._over, timeout)

    def _take(self, size: int) -> str:
        text = self.output[:size].decode(errors="surrogateescape")
        del self.output[:size]
        return text


class GuestHost(Host):
    """A host in a virtual machine. It has BusyBox, and whatever is put there."""

    def __init__(self, role: Role, agent: Agent) -> None:
        super().__init__(role)
        self._agent = agent
        self._copies: dict[str, Path] = {}  # By their paths in the guest.
        self._copying = threading.Lock()

    def start(self, *argv: Arg) -> Job:
        return self._agent.start(argv)

    def put(self, file: Path) -> str:
        """As on other hosts, the path is good for as long as `file` exists unchanged."""
        if file.stat().st_size > MAX_FILE:
            raise EvsError(f"{file} is too large for a guest, which takes {MAX_FILE >> 20} MiB")
        file = file.resolve()
        path = f"/tmp/{cache.digest(str(file), file)}-{file.name}"
        with self._copying:
            if path not in self._copies:
                stale = [p for p, f in self._copies.items() if f == file or not f.exists()]
                if stale:
                    self.run("rm", "-f", *stale)
                    self._copies = {p: f for p, f in self._copies.items() if p not in stale}
                self._agent.write(path, file.read_bytes())
                self._copies[path] = file
        return path
