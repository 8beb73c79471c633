"""evs up and down, and the systemd units, on interfaces in a namespace of their own."""

import json
import os
import re
import signal
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from evs_tools import process
from evs_tools.client import Client
from evs_tools.netns import Namespace
from evs_tools.operate.daemons import pid_of
from tests.controller.rig import EVS

UNITS = Path(__file__).resolve().parents[2] / "systemd"
RULE = {
    "priority": 9,
    "match": {"dl_type": 2048, "nw_proto": 17, "e_type": "T"},
    "actions": [{"type": "SET_MIN", "value": 5}],
}


class Machine:
    """A gateway with the interfaces eth1 and eth2, and a host behind each."""

    def __init__(self, stack):
        self.state = stack.enter_context(process.scratch_dir())
        self.netns, *hosts = (stack.enter_context(Namespace()) for _ in range(3))
        self.env = os.environ | {"EVS_STATE": str(self.state)}
        self.sockets = []
        for number, host in enumerate(hosts, 1):
            self.ip(f"link add eth{number} type veth peer name eth0 netns {host.pid}")
            setup = f"address add 10.9.0.{number}/24 dev eth0\nlink set eth0 up"
            host.run("ip", "-batch", "-", input=setup)
            host.run(process.require("ethtool", "ethtool"), "--offload", "eth0", "tx", "off")
            with host.entered():
                self.sockets.append(stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)))
        self.sockets[1].bind(("", 9877))
        self.sockets[1].settimeout(20)
        stack.callback(self.evs, "down")

    def ip(self, command):
        return self.netns.run("ip", *command.split())

    def evs(self, *args, **options):
        return self.netns.run(*EVS, *args, env=self.env, timeout=None, **options)

    def first_to_arrive(self, *events):
        for event in events:
            self.sockets[0].sendto(event, ("10.9.0.2", 9877))
        return self.sockets[1].recv(100)


@pytest.fixture
def machine(patched_build):
    with ExitStack() as stack:
        yield Machine(stack)


def test_up_crash_up_down_up(machine):
    facts = json.loads(machine.evs("up", "eth1", "eth2", "--json"))
    assert (facts["dpid"], facts["ports"]) == (1, {"eth1": 1, "eth2": 2})
    assert machine.first_to_arrive(b"EVNT,T,1") == b"EVNT,T,1"
    machine.evs("rules", "add", "-", input=json.dumps(RULE))
    assert "problem " not in machine.evs("doctor")

    for pidfile in ("controller.pid", "switch/ovs-vswitchd.pid"):
        os.kill(pid_of(machine.state / pidfile), signal.SIGKILL)
        process.wait_for(lambda name=pidfile: not pid_of(machine.state / name), "its end")
        machine.evs("up", "eth1", "eth2")
        assert machine.first_to_arrive(b"EVNT,T,1", b"EVNT,T,5") == b"EVNT,T,5"

    assert machine.evs("down") == "Stopped ovs-vswitchd, ovsdb-server, controller\n"
    assert not re.search("evs0|ovs-netdev|xdp|PROMISC", machine.ip("link"))
    assert machine.evs("down").startswith("Nothing runs")

    machine.evs("up", "eth2", "eth1", "--ports", "afpacket")
    assert machine.first_to_arrive(b"EVNT,T,1", b"EVNT,T,6") == b"EVNT,T,6"


def test_up_refuses_what_would_do_harm_and_leaves_nothing(machine):
    machine.ip("address add 192.0.2.1/24 dev eth2")
    machine.ip("link add jumbo mtu 9000 type veth peer name ovs-netdev")
    for args, message in [
        (["eth7"], "there is no interface eth7; there are: lo, "),
        (["lo"], "not an Ethernet interface"),
        (["eth1", "eth2"], "eth2 has the address 192.0.2.1"),
        (["eth1", "--listen", "0.0.0.0:8080"], "needs a token"),
        (["eth1", "--bridge", "a-name-too-long-for-linux"], "cannot name a bridge"),
        (["eth1", "--bridge", "eth2"], "there is an interface eth2 already"),
        (["jumbo", "--ports", "afxdp"], "cannot carry an MTU of 9000"),
        (["eth1"], "another switch may be using the userspace datapath"),
    ]:
        with pytest.raises(process.CommandError) as caught:
            machine.evs("up", *args)
        assert message in caught.value.stderr
        assert machine.evs("down").startswith("Nothing runs")
    machine.ip("link del jumbo")
    machine.evs("up", "eth1")
    os.kill(pid_of(machine.state / "switch/ovs-vswitchd.pid"), signal.SIGKILL)
    process.wait_for(lambda: not pid_of(machine.state / "switch/ovs-vswitchd.pid"), "its end")
    machine.evs("down")
    assert not re.search("evs0|ovs-netdev|xdp|PROMISC", machine.ip("link"))


def test_the_commands_in_the_units_work(machine, tmp_path):
    program = str(Path(sys.executable).with_name("evs"))
    texts = {
        unit.name: unit.read_text().replace("/opt/evs/.venv/bin/evs", program)
        for unit in UNITS.glob("*.service")
    }

    def command(unit, key):
        line = re.search(f"^{key}=(.*)", texts[unit], re.MULTILINE)[1]
        return ["sh", "-c", f"exec {line}"]

    env = machine.env | {"EVS_INTERFACES": "eth1 eth2", "STATE_DIRECTORY": str(tmp_path / "rules")}
    prefix = machine.netns.prefix
    with (
        process.running(*prefix, *command("evs-controller.service", "ExecStart"), env=env),
        Client("http://127.0.0.1:8080", netns=machine.netns) as api,
    ):
        process.run(*prefix, *command("evs-switch.service", "ExecStart"), env=env)
        process.wait_for(lambda: ":8080" in machine.netns.run("ss", "-Hltn"), "the controller")
        process.wait_for(lambda: api.get("/stats/switches"), "the switch")
        assert machine.first_to_arrive(b"hello") == b"hello"
        pidfile = re.search("^PIDFile=/var/lib/evs/(.*)", texts["evs-switch.service"], re.MULTILINE)
        assert pid_of(machine.state / pidfile[1])
        process.run(*prefix, *command("evs-switch.service", "ExecStop"), env=env)
        assert not pid_of(machine.state / pidfile[1])
