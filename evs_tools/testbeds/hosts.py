"""The hosts of a testbed, and the commands that run on them."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from evs_tools import process
from evs_tools.errors import EvsError
from evs_tools.process import Arg


@dataclass(frozen=True)
class Role:
    """A host's place in the network. The addresses are those of the thesis."""

    name: str
    number: int  # The last byte of its addresses, and its OpenFlow port.

    @property
    def ip(self) -> str:
        return f"10.1.1.{self.number}"

    @property
    def mac(self) -> str:
        return f"00:00:00:00:00:{self.number:02x}"


SINK = Role("sink", 1)
SOURCE = Role("source", 2)
BROKER = Role("broker", 3)
ROLES = (SINK, SOURCE, BROKER)


class Job(ABC):
    """A command that is running on a host. Leaving its `with` block ends it."""

    @abstractmethod
    def readline(self) -> str:
        """Returns the next line of output, errors included; or "" at its end."""

    @abstractmethod
    def terminate(self) -> None:
        """Sends SIGTERM, unless the command has ended."""

    @abstractmethod
    def wait(self, timeout: float = 120) -> str:
        """Returns the rest of the output once the command ends; raises CommandError if it fails."""

    @abstractmethod
    def close(self) -> None:
        """Ends the command if need be, and ignores its outcome."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Host(ABC):
    """A machine with one interface on the switch."""

    def __init__(self, role: Role, interface: str = "eth0") -> None:
        self.role = role
        self.interface = interface

    @abstractmethod
    def start(self, *argv: Arg) -> Job:
        """Starts a command. No shell interprets it."""

    @abstractmethod
    def put(self, file: Path) -> str:
        """Makes a data file or static executable available, and returns its path on the host."""

    def run(self, *argv: Arg, timeout: float = 120) -> str:
        """Runs a command to its end and returns its output."""
        with self.start(*argv) as job:
            return job.wait(timeout)

    def packets(self) -> tuple[int, int]:
        """Returns how many packets the host's interface has received and sent."""
        for line in self.run("cat", "/proc/net/dev").splitlines():
            name, _, counters = line.partition(":")
            if name.strip() == self.interface:
                return int(counters.split()[1]), int(counters.split()[9])
        raise EvsError(f"the {self.role.name} has no interface {self.interface}")


class LocalHost(Host):
    """A host that shares our files and processes. `prefix` runs a command in its namespace."""

    def __init__(self, role: Role, prefix: Sequence[str], interface: str = "eth0") -> None:
        super().__init__(role, interface)
        self.prefix = prefix

    def start(self, *argv: Arg) -> Job:
        return _LocalJob(self.prefix, argv)

    def put(self, file: Path) -> str:
        return str(file.resolve())


class _LocalJob(Job):
    def __init__(self, prefix: Sequence[str], argv: Sequence[Arg]) -> None:
        self._argv = argv
        # Unbuffered, or readline() could swallow output that communicate() never sees.
        self._child = process.spawn(
            *prefix, *argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0
        )

    def readline(self) -> str:
        assert self._child.stdout
        return str(self._child.stdout.readline().decode(errors="surrogateescape"))

    def terminate(self) -> None:
        self._child.terminate()

    def wait(self, timeout: float = 120) -> str:
        try:
            output = self._child.communicate(timeout=timeout)[0].decode(errors="surrogateescape")
        except subprocess.TimeoutExpired as error:
            raise EvsError(f"{self._argv[0]} did not end within {timeout:g} s") from error
        if self._child.returncode:
            raise process.CommandError(self._argv, self._child.returncode, output)
        return str(output)

    def close(self) -> None:
        with self._child:
            process.stop(self._child)
