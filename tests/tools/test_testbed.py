import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from evs_tools import process
from evs_tools.testbeds.base import BRIDGE, DPID
from evs_tools.testbeds.hosts import SINK, SOURCE
from evs_tools.testbeds.namespaces import LinuxBridgeTestbed, NamespaceTestbed


@pytest.mark.parametrize("ports", ["afxdp", "afpacket", "bridge"])
def test_tcp_crosses_the_switch(stock_build, ports):
    testbed = LinuxBridgeTestbed() if ports == "bridge" else NamespaceTestbed(stock_build, ports)
    with testbed:
        with testbed.namespaces[SINK].entered():
            server = socket.create_server((SINK.ip, 5000))
        with testbed.namespaces[SOURCE].entered():
            client = socket.create_connection((SINK.ip, 5000), timeout=20)
        with server, client:
            peer, address = server.accept()
            with peer:
                client.sendall(b"x" * 20000)
                assert (address[0], len(peer.recv(20000, socket.MSG_WAITALL))) == (SOURCE.ip, 20000)
        assert testbed.sink.packets()[0] > testbed.broker.packets()[0]
        if ports != "bridge":
            assert f"dpid:{DPID:016x}" in testbed.switch.ofctl("show", BRIDGE)


VICTIM = """
import time
from evs_tools.build import Variant, build
from evs_tools.testbeds.namespaces import NamespaceTestbed
with NamespaceTestbed(build(Variant.STOCK)) as testbed, testbed.sink.start("sleep", 60):
    print(testbed.switch.rundir, flush=True)
    time.sleep(60)
"""


def children(pid):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(stat)
    return found


def is_alive(stat):
    try:
        return stat.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_behind(stock_build, how):
    def machine():
        return socket.if_nameindex(), process.run("ip", "netns"), os.listdir("/sys/fs/bpf")

    before = machine()
    default_sigint = ("env", "--default-signal=INT")
    with process.running(
        *default_sigint, sys.executable, "-c", VICTIM, stdout=subprocess.PIPE, text=True
    ) as victim:
        rundir = Path(victim.stdout.readline().strip())
        assert (rundir / "db.sock").exists()
        assert machine() == before
        family = children(victim.pid)
        assert len(family) >= 7  # Four namespaces, two daemons and the job.
        os.killpg(victim.pid, how)
        victim.wait(30)
    process.wait_for(lambda: not any(map(is_alive, family)), "the children to end")
    assert not rundir.exists()
    assert machine() == before
