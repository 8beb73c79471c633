import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from evs_tools import process
from evs_tools.errors import EvsError
from evs_tools.netns import Namespace
from evs_tools.switch import DPDK_NO_HUGEPAGES, DUMMY, Switch


def test_restart_keeps_ports_and_loses_flows(stock_build):
    with Switch(stock_build, args=DUMMY) as switch:
        switch.add_bridge("br0", "fail_mode=secure")
        switch.add_port("br0", "p1", 7, "type=dummy")
        switch.ofctl("add-flow", "br0", "udp,actions=7")
        before = switch.pid
        switch.restart(kill=True)
        assert switch.pid != before
        assert "7(p1)" in switch.ofctl("show", "br0")
        assert "udp" not in switch.ofctl("dump-flows", "br0")
    assert not switch.rundir.exists()


def test_port_that_cannot_open_is_an_error(stock_build):
    with Switch(stock_build, args=DUMMY) as switch:
        switch.add_bridge()
        with pytest.raises(EvsError, match="cannot add port p1"):
            switch.add_port("br0", "p1", 1, "type=nonsense")


def test_crash_is_reported(stock_build):
    with pytest.raises(EvsError, match="died with status -9"):  # noqa: SIM117
        with Switch(stock_build, args=DUMMY) as switch:
            os.kill(switch.pid, signal.SIGKILL)
            os.waitid(os.P_PID, switch.pid, os.WEXITED | os.WNOWAIT)


def test_dpdk_starts(stock_build, dpdk_build):
    with Switch(stock_build, args=["--enable-dummy"], other_config=DPDK_NO_HUGEPAGES) as switch:
        switch.vsctl("wait-until", "Open_vSwitch", ".", "dpdk_initialized=true")
        assert "DPDK Enabled - initialized" in switch.log()


def test_env_gives_working_tools(stock_build, tmp_path):
    script = f"""
        eval "$({Path(sys.executable).with_name("evs")} env --stock)"
        command -v ovs-ctl
        ovsdb-tool create && ovsdb-tool db-name
    """
    env = {**os.environ, "OVS_DBDIR": str(tmp_path)}
    output = subprocess.check_output(["sh", "-ec", script], env=env, text=True).split()
    assert output == [str(stock_build.program("ovs-ctl")), "Open_vSwitch"]


def test_failed_command_carries_its_message():
    with pytest.raises(process.CommandError, match="status 3:\nbroken"):
        process.run("sh", "-c", "echo broken >&2; exit 3")


def test_switch_in_a_namespace_stays_there(stock_build):
    with Namespace() as netns, Switch(stock_build, netns=netns) as switch:
        switch.add_bridge("evs-probe")
        assert "evs-probe" in netns.run("ip", "link")
        assert "evs-probe" not in process.run("ip", "link")
        with netns.entered():
            assert socket.if_nametoindex("evs-probe")
        assert "evs-probe" not in dict(socket.if_nameindex()).values()
