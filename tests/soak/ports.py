"""The switch's ports: one for each lane, and one for a host that takes the windows' results."""

import os
import socket
import struct

from evs_tools import process
from evs_tools.switch import DPDK_NO_HUGEPAGES
from evs_tools.testbeds.base import BRIDGE

HOST = "10.1.1.1"
HOST_PORT = 9


def add_veth(switch, hosts, name, number, *settings):
    switch.netns.run(*f"ip link add {name} up type veth peer {name} netns {hosts.pid}".split())
    hosts.run("ip", "link", "set", name, "up")
    switch.add_port(BRIDGE, name, number, *settings)


def add_host(switch, hosts):
    add_veth(switch, hosts, "host", HOST_PORT)
    hosts.run("ip", "address", "add", f"{HOST}/24", "dev", "host")


class AfPacket:
    """The switch's main thread forwards."""

    other_config = {}  # noqa: RUF012
    depth = 2  # Bursts. More would overflow a socket's default buffer.

    def settings(self, core):
        return []

    def add(self, stack, switch, hosts, lane, cores):
        """Adds a lane's port, and returns the arguments by which the lane finds it."""
        name = f"lane{lane}"
        add_veth(switch, hosts, name, lane + 1, *self.settings(cores[lane]))
        hosts.run("ip", "link", "set", name, "arp", "off")  # Only the host's port may answer.
        return "interface", name


class AfXdp(AfPacket):
    depth = 12

    def settings(self, core):
        return ["type=afxdp", "options:xdp-mode=generic", _pinned(core)]


class Memif:
    """DPDK's rings in shared memory. No kernel is in the way, so the switch is the limit."""

    other_config = DPDK_NO_HUGEPAGES
    depth = 64

    _INIT, _ADD_REGION, _ADD_RING, _CONNECT, _DISCONNECT = 3, 4, 5, 6, 8
    _RING = 128 + (16 + 512 << 14) + 64  # The size of link.c's.
    _COOKIE = struct.pack("I", 0x3E31F20)

    def add(self, stack, switch, hosts, lane, cores):
        address, path = (switch.rundir / f"lane{lane}.{end}" for end in ("sock", "rings"))
        device = f"net_memif{lane},role=server,socket={address},socket-abstract=no"
        settings = "type=dpdk", f'options:dpdk-devargs="{device}"', _pinned(cores[lane])
        switch.add_port(BRIDGE, f"lane{lane}", lane + 1, *settings)
        n_rings = 2 + len(set(cores))  # To the switch, and from its main and polling threads.
        path.write_bytes(n_rings * self._COOKIE.ljust(self._RING, b"\0"))
        control = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        control.settimeout(30)
        control.connect(str(address))
        control.recv(128)

        def tell(kind, layout, *values, fds=()):
            socket.send_fds(
                control, [struct.pack(f"=H{layout}", kind, *values).ljust(128, b"\0")], fds
            )
            for fd in fds:
                os.close(fd)
            reply = control.recv(128)
            assert reply[0] != self._DISCONNECT, reply

        tell(self._INIT, "H", 0x200)
        tell(self._ADD_REGION, "HQ", 0, n_rings * self._RING, fds=[os.open(path, os.O_RDWR)])
        for ring in range(n_rings):
            place = ring == 0, max(ring - 1, 0), 0, ring * self._RING
            tell(self._ADD_RING, "HHHIB", *place, 14, fds=[os.eventfd(0)])
        tell(self._CONNECT, "")
        process.wait_for(
            lambda: switch.vsctl("get", "Interface", f"lane{lane}", "link_state") == "up\n",
            "the memif's link",
        )
        return "memif", path


def _pinned(core):
    return f"other_config:pmd-rxq-affinity=0:{core}"


KINDS = {"memif": Memif(), "afxdp": AfXdp(), "afpacket": AfPacket()}
