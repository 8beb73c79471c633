"""One QEMU process."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from evs_tools import process
from evs_tools.errors import EvsError
from evs_tools.process import Arg
from evs_tools.testbeds.base import off_polling_core
from evs_tools.testbeds.guests.agent import Agent

MEMORY_MB = 256


def program() -> str:
    return process.require("qemu-system-x86_64", "qemu-system-x86")


@dataclass(frozen=True)
class Machine:
    """What a guest runs, and on what."""

    image: Path  # The directory that vm-images/build wrote.
    kvm: bool = False
    hugepages: bool = False
    state: Path | None = None  # From Guest.save(): the guest resumes there instead of booting.

    @property
    def label(self) -> str:
        pages = "hugepages" if self.hugepages else "no hugepages"
        return f"vhost-user, {'KVM' if self.kvm else 'emulated'} guests, {pages}"

    def arguments(self) -> list[Arg]:
        """Returns QEMU's options. They name the chardev "agent" and the netdev "net"."""
        kernel = "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check cryptomgr.notests"
        nic = "virtio-net-pci,netdev=net,romfile=,rx_queue_size=1024"
        if self.kvm:
            processor = "-accel kvm -cpu host"
        else:
            processor = "-accel tcg,tb-size=128"
            kernel += " clocksource=hpet"  # A busy machine spoils the TSC's calibration.
            nic += ",vectors=0"  # QEMU 7.2 crashes on vhost-user with MSI-X but without KVM.
        memory = f"memory-backend-memfd,id=ram,size={MEMORY_MB}M,share=on"
        if self.hugepages:
            memory += ",hugetlb=on,hugetlbsize=2M"
        return [
            *f"-nodefaults -no-user-config -no-reboot -display none {processor}".split(),
            *("-machine", "pc,memory-backend=ram", "-m", MEMORY_MB, "-object", memory),
            *("-kernel", self.image / "vmlinuz", "-initrd", self.image / "initrd"),
            *("-append", kernel, "-device", nic, "-device", "virtio-serial-pci,max_ports=2"),
            *("-device", "virtserialport,chardev=agent,nr=1"),
        ]


class Guest:
    """Runs QEMU for the length of a `with` block.

    With `vhost_user`, it stands still until a switch connects to vhost_socket(). Otherwise its
    NIC leads nowhere."""

    def __init__(self, machine: Machine, name: str = "guest", vhost_user: bool = False) -> None:
        self._machine = machine
        self._name = name
        self._vhost_user = vhost_user

    def __enter__(self) -> Self:
        with ExitStack() as stack, ExitStack() as inherited:
            self._directory = stack.enter_context(process.scratch_dir())
            port, theirs = socket.socketpair()
            stack.enter_context(port)
            fds = [inherited.enter_context(theirs).fileno()]

            argv = [program(), "-name", self._name, *self._machine.arguments(), "-qmp", "stdio"]
            argv += ["-serial", "file:console", "-chardev", f"socket,id=agent,fd={fds[0]}"]
            if self._vhost_user:
                argv[:0] = off_polling_core()
                argv += ["-chardev", "socket,id=vhost,path=vhost,server=on,wait=off"]
                argv += ["-netdev", "vhost-user,id=net,chardev=vhost,vhostforce=on"]
                argv += ["-global", "virtio-net-pci.tx_queue_size=1024"]  # No other netdev may.
            else:
                argv += ["-netdev", "hubport,id=net,hubid=0"]
            if self._machine.state:
                fds.append(inherited.enter_context(self._machine.state.open("rb")).fileno())
                argv += ["-incoming", f"fd:{fds[-1]}"]

            log = inherited.enter_context((self._directory / "qemu").open("w"))
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self._qemu = stack.enter_context(
                process.spawn(*argv, cwd=self._directory, pass_fds=fds, bufsize=0, **pipes)
            )
            stack.callback(self._qemu.kill)  # A guest has nothing to save.
            self.pid = self._qemu.pid
            self.agent = Agent(port, self._obituary)
            stack.callback(self.agent.close)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def vhost_socket(self) -> Path:
        """Returns the socket for the switch, once it exists: DPDK is slow to try again."""
        path = self._directory / "vhost"
        process.wait_for(lambda: path.exists() or self.agent.gone, "QEMU to start")
        if self.agent.gone:
            raise EvsError(self._obituary())
        return path

    def wait_until_ready(self, timeout: float = 120) -> None:
        """Returns once the agent takes requests."""
        if self._machine.state:
            self._monitor("qmp_capabilities")
            process.wait_for(
                lambda: self._monitor("query-status")["running"], "a guest to resume", timeout
            )
        else:
            self.agent.boot.wait(timeout)

    def save(self, state: Path) -> None:
        """Writes the state of a guest that has just booted, and leaves it stopped."""
        self._monitor("qmp_capabilities")
        listener = socket.create_server(str(self._directory / "state"), family=socket.AF_UNIX)
        with listener, state.open("wb") as file:
            listener.settimeout(60)
            self._monitor("migrate", uri="unix:state")
            with listener.accept()[0] as peer, peer.makefile("rb") as stream:
                shutil.copyfileobj(stream, file)
        process.wait_for(
            lambda: self._monitor("query-migrate")["status"] == "completed", "a guest to be saved"
        )

    def _monitor(self, command: str, **arguments: str) -> Any:
        """Runs a QMP command and returns its result."""
        assert self._qemu.stdin and self._qemu.stdout
        request = json.dumps({"execute": command, "arguments": arguments})
        try:
            os.write(self._qemu.stdin.fileno(), request.encode())
        except BrokenPipeError:
            raise EvsError(self._obituary()) from None
        for message in map(json.loads, self._qemu.stdout):
            if "error" in message:
                raise EvsError(f"QEMU refused {command}: {message['error']['desc']}")
            if "return" in message:
                return message["return"]
        raise EvsError(self._obituary())

    def _obituary(self) -> str:
        logs = [log for name in ("console", "qemu") if (log := self._directory / name).exists()]
        lines = [line for log in logs for line in log.read_text(errors="replace").splitlines()]
        return "\n".join([f"the {self._name} has stopped", *lines[-40:]])
