"""Anonymous network namespaces.

They have no entry under /run/netns. Only processes hold them, so they vanish with all their
interfaces when their owner ends, however it ends."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from evs_tools import process
from evs_tools.errors import EvsError
from evs_tools.process import Arg

_CLONE_NEWNET = 0x40000000

# A fresh /sys shows the namespace's own interfaces. A fresh BPF file system keeps the programs
# that libxdp pins out of the machine's; a kernel without one just has no AF_XDP.
_HOLDER = """set -e
mount -t sysfs sysfs /sys
mount -t bpf bpf /sys/fs/bpf 2>/dev/null || true
ip link set lo up
echo ready
exec cat"""


class Namespace:
    """A network namespace with its loopback up, for the length of a `with` block. Needs root."""

    def __enter__(self) -> Self:
        process.require_root("making a network namespace")
        process.require("ip", "iproute2")
        pipe = subprocess.PIPE
        with ExitStack() as stack:
            argv = ["unshare", "--net", "--mount", "sh", "-c", _HOLDER]
            holder = stack.enter_context(
                process.running(*argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True)
            )
            assert holder.stdout
            if (answer := holder.stdout.readline().strip()) != "ready":
                raise EvsError(
                    f"cannot make a network namespace ({answer}); it takes CAP_SYS_ADMIN and "
                    "CAP_NET_ADMIN, so start a container with --privileged"
                )
            self.pid = holder.pid
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def prefix(self) -> list[str]:
        """The words that make the command after them run in the namespace."""
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", f"--wdns={os.getcwd()}"]

    def run(self, *argv: Arg, **options: Any) -> str:
        """process.run() in the namespace."""
        return process.run(*self.prefix, *argv, **options)

    def spawn(self, *argv: Arg, **options: Any) -> subprocess.Popen[Any]:
        """process.spawn() in the namespace."""
        return process.spawn(*self.prefix, *argv, **options)

    def set_ipv6(self, interface: str, enabled: bool) -> None:
        """Turns IPv6 on or off for `interface`, or with "default" for those that are added."""
        with self.entered(), open(f"/proc/sys/net/ipv6/conf/{interface}/disable_ipv6", "w") as file:
            file.write(str(int(not enabled)))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Moves the calling thread into the namespace. Sockets made meanwhile stay in it."""
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.pid}/ns/net") as target:
            _setns(target.fileno())
            try:
                yield
            finally:
                _setns(home.fileno())


def _setns(fd: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(fd, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
