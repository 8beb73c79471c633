"""What a restart, a crash and an upgrade of the switch do to traffic, rules and state.

With -s, each prints how long ordinary traffic stopped."""

import itertools
import json
import re
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from evs_tools import paths, process, releases
from evs_tools.build import build
from evs_tools.client import Client
from tests.controller.machine import CONTROLLER, SWITCH
from tests.controller.rig import UDP

UNITS = Path(__file__).resolve().parents[2] / "systemd"
PORTS = "eth1", "eth2"
CONSUMER = "10.9.0.2"
ADDRESS = "192.0.2.1/24"

# To each of these ports, in turn: what a rule drops, a pattern set, a query, and nothing.
PROBES = {7001: b"EVNT,T,1", 7002: b"noise", 7003: b"EVNT,T,1", 7004: b"plain"}
GATES = {7001: ("SET_MIN", 5), 7002: ("VPATCH_MISS", "noise"), 9877: ("SET_MOV_MAX", 0)}
DROP = f"CREATE SOURCE T FORMAT EVNT AT '{CONSUMER}:7003'; DROP FROM T;"
COUNT = f"""CREATE SOURCE C FORMAT EVNT AT '{CONSUMER}:9877';
CREATE STREAM counts AT '{CONSUMER}:9878';
INSERT INTO counts SELECT count(*) AS n FROM C GROUP BY TUMBLE(3000 DAYS);"""


class Traffic:
    """Sends PROBES each millisecond, and notes what arrives."""

    def __init__(self, machine, stack):
        self.leaked, self._arrivals = [], []
        self._last_round = 0  # When the latest began that has ended.
        self._sender = machine.sockets[0]
        self._receivers = {port: self._listen(machine, stack, port) for port in PROBES}
        self.counts = self._listen(machine, stack, 9878)
        mac = machine.hosts[1].run("cat", "/sys/class/net/eth0/address").strip()
        machine.hosts[0].run("ip", "neighbor", "replace", CONSUMER, "lladdr", mac, "dev", "eth0")
        self._stopping = threading.Event()
        thread = threading.Thread(target=self._run)
        thread.start()
        stack.callback(thread.join)
        stack.callback(self._stopping.set)

    @staticmethod
    def _listen(machine, stack, port):
        with machine.hosts[1].entered():
            receiver = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        receiver.bind(("", port))
        receiver.setblocking(False)
        return receiver

    def _run(self):
        while not self._stopping.wait(0.001):
            now = time.monotonic()
            for port, payload in PROBES.items():
                self._sender.sendto(payload, (CONSUMER, port))
                with suppress(BlockingIOError):
                    while self._receivers[port].recv(100) == b"plain":
                        self._arrivals.append(time.monotonic())
                    self.leaked.append(port)
            self._last_round = now

    def wait_for_silence(self):
        process.wait_for(lambda: self._last_round - self._arrivals[-1] > 0.2, "silence")

    def wait(self):
        target = len(self._arrivals) + 20
        process.wait_for(lambda: len(self._arrivals) > target, "traffic")

    @contextmanager
    def through(self, name):
        """Checks that traffic comes back after the block, and that none has gone unjudged."""
        self.wait()
        start = len(self._arrivals) - 1
        yield
        self.wait()
        gap = max(b - a for a, b in itertools.pairwise(self._arrivals[start:]))
        print(f"{name}: no traffic for {gap * 1000:.0f} ms")
        assert not self.leaked


@pytest.fixture
def stack(machine):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def api(machine):
    with Client("http://127.0.0.1:8080", netns=machine.netns) as client:
        yield client


def load(machine, api, stack):
    """Gives a running switch an address, rules, a pattern set and queries. Starts traffic."""
    machine.ip(f"address add {ADDRESS} dev evs0")
    machine.ip("link set evs0 up")
    api.call("PUT", "/switches/1/patterns/noise", content="noise")
    for port, (kind, value) in GATES.items():
        match, actions = UDP | {"tp_dst": port}, [{"type": kind, "value": value}]
        body = {"dpid": 1, "priority": 9, "match": match, "actions": actions}
        api.post("/stats/flowentry/add", body)
    api.call("PUT", "/queries/count", content=COUNT)
    api.call("PUT", "/queries/drop", content=DROP)
    return Traffic(machine, stack)


def assert_afresh(machine):
    """The moving maximum has no threshold, and gets one. The window gets two events."""
    assert machine.first_to_arrive(b"EVNT,C,1") == b"EVNT,C,1"
    assert machine.first_to_arrive(b"EVNT,C,0", b"EVNT,C,9") == b"EVNT,C,9"
    assert re.search(f"inet {ADDRESS}", machine.ip("address show dev evs0 up"))


def flushed(traffic):
    """Returns the counts of the windows that were sent since the last call."""
    counts = []
    with suppress(BlockingIOError):
        while result := json.loads(traffic.counts.recv(1000)):
            assert result["partial"]
            counts.append(result["n"])
    return counts


def runs_from(machine):
    return Path(f"/proc/{machine.pid(SWITCH)}/exe").resolve().parents[1]


@pytest.mark.parametrize("kind", ["afxdp", pytest.param("afpacket", marks=pytest.mark.slow)])
def test_under_evs_up(machine, api, stack, kind):
    up = "up", *PORTS, "--ports", kind
    machine.evs(*up)
    traffic = load(machine, api, stack)
    assert_afresh(machine)

    with traffic.through("the controller is killed"):
        machine.kill(CONTROLLER)
        traffic.wait()
        machine.evs(*up)
    assert machine.first_to_arrive(b"EVNT,C,8", b"EVNT,C,10") == b"EVNT,C,10"

    with traffic.through("a restart"):
        machine.evs(*up, "--restart")
    assert flushed(traffic) == [3]
    assert_afresh(machine)

    with traffic.through("a crash"):
        machine.kill(SWITCH, signal.SIGABRT)
    assert flushed(traffic) == []
    assert_afresh(machine)

    with traffic.through("both are killed, and the switch is started first"):
        machine.kill(CONTROLLER)
        machine.kill(SWITCH)
        machine.evs(*up, "--supervised")
        traffic.wait_for_silence()
        machine.evs(*up)
    assert flushed(traffic) == []
    assert_afresh(machine)

    api.delete("/queries/drop")
    with traffic.through("a query is stored while the switch is away"):
        machine.kill(SWITCH)
        process.wait_for(lambda: not api.get("/stats/switches"), "the switch to be missed")
        traffic.wait_for_silence()
        assert set(traffic.leaked) == {7003}
        traffic.leaked.clear()
        api.call("PUT", "/queries/drop", content=DROP)
        machine.evs(*up)
    assert api.get("/health")["problems"] == []


def test_under_the_units_with_an_upgrade(machine, api, stack, patched_build, tmp_path):
    program = str(Path(sys.executable).with_name("evs"))
    machine.env |= {"EVS_INTERFACES": " ".join(PORTS), "STATE_DIRECTORY": str(tmp_path / "rules")}

    def setting(unit, key):
        return re.search(f"^{key}=(.*)", (UNITS / f"evs-{unit}.service").read_text(), re.M)[1]

    def command(unit, key):
        line = setting(unit, key).replace("/usr/local/bin/evs", program).replace("$$", "$")
        return *machine.netns.prefix, "sh", "-c", f"exec {line}"

    def run(key):
        pid = machine.pid(setting("switch", "PIDFile").removeprefix("/var/lib/evs/"))
        process.run(*command("switch", key), env=machine.env | {"MAINPID": str(pid or "")})

    stack.enter_context(process.running(*command("controller", "ExecStart"), env=machine.env))
    run("ExecStart")
    process.wait_for(lambda: ":8080" in machine.netns.run("ss", "-Hltn"), "the controller")
    process.wait_for(lambda: api.get("/stats/switches"), "the switch")
    traffic = load(machine, api, stack)
    assert_afresh(machine)

    with traffic.through("SIGKILL, and the commands that systemd then runs"):
        machine.kill(SWITCH)
        run("ExecStop")
        machine.kill("switch/ovsdb-server.pid", signal.SIGTERM)
        run("ExecStart")
    assert_afresh(machine)

    upgrade = tmp_path / patched_build.prefix.relative_to(paths.cache_dir())
    upgrade.parent.mkdir()
    process.run("cp", "--archive", patched_build.prefix, upgrade)
    machine.env["EVS_CACHE"] = str(tmp_path)
    with traffic.through("an upgrade"):
        run("ExecReload")
    assert runs_from(machine) == upgrade
    assert flushed(traffic) == [2]
    assert_afresh(machine)

    run("ExecStop")
    assert flushed(traffic) == [2]
    assert not re.search("evs0|xdp", machine.ip("link"))


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_upgrades_through_every_release(machine, api, stack):
    builds = {number: build(source=number) for number in releases.RELEASES}
    first, *later = builds
    machine.env["EVS_OVS_SOURCE"] = first
    machine.evs("up", *PORTS)
    traffic = load(machine, api, stack)
    assert_afresh(machine)
    for number in later:
        machine.env["EVS_OVS_SOURCE"] = number
        with traffic.through(f"an upgrade to {number}"):
            machine.evs("up", *PORTS, "--restart", "--supervised")
        assert runs_from(machine) == builds[number].prefix
        socket_name = f"unix:{machine.state}/switch/db.sock"
        schema = process.run(builds[number].program("ovsdb-client"), "get-schema", socket_name)
        wanted = builds[number].schema.read_text()
        assert json.loads(schema)["version"] == json.loads(wanted)["version"]
        assert flushed(traffic) == [2]
        assert_afresh(machine)
    assert api.get("/health")["problems"] == []
