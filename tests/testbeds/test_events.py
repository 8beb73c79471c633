"""Events under rules, in Mininet and between guests."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from evs_tools import process, traffic
from evs_tools.testbeds.base import DPID, EVENT_PORT
from evs_tools.testbeds.controller import controller
from evs_tools.testbeds.hosts import BROKER, SINK
from evs_tools.testbeds.kinds import KINDS
from experiments.rig import setups
from experiments.rig.cases import gated
from tests.tools.test_testbed import children, is_alive


@pytest.fixture(params=["mininet", "guests"])
def kind(request):
    if request.param == "guests":
        request.getfixturevalue("dpdk_build")
    return request.param


def test_a_rest_rule_takes_events_past_the_broker(patched_build, kind):
    rows = [f"TEMP,{i},0" for i in range(100)]
    at_broker = ("evntsink", "--listen", f"{BROKER.ip}:{EVENT_PORT}")
    with KINDS[kind](patched_build) as testbed, controller(testbed) as api:
        traffic.introduce(testbed)
        with traffic.listening(testbed.broker, *at_broker) as broker:
            before = testbed.broker.packets()[0]
            unruled = traffic.stream(testbed, rows, [False] * 100, 200)
            process.wait_for(lambda: testbed.broker.packets()[0] >= before + 100, "the events")
        assert (broker.report["received"], unruled.sink["received"]) == (100, 0)

        match = {"dl_type": 0x800, "nw_proto": 17, "nw_dst": BROKER.ip, "e_type": "TEMP"}
        actions = [{"type": "SET_MIN", "val": 40}, {"type": "set_nw_dst", "nw_dst": SINK.ip}]
        actions += [{"type": "set_dl_dst", "dl_dst": SINK.mac}, {"type": "NORMAL"}]
        rule = {"dpid": DPID, "priority": 10, "match": match, "actions": actions}
        api.post("/stats/flowentry/add", rule)

        with traffic.listening(testbed.broker, *at_broker) as broker:
            before = testbed.broker.packets()[0]
            expected = [i >= 40 for i in range(100)]
            ruled = traffic.stream(testbed, rows, expected, 200, linger_ms=20000, keep=True)
        assert [d.rsplit(",", 2)[0] for d in ruled.datagrams] == [f"EVNT,{r}" for r in rows[40:]]
        assert ruled.latency["received"] == 60  # Between guests, back at the source.
        assert broker.report["received"] == 0
        assert testbed.broker.packets()[0] - before < 10  # ARP may reach it.


def test_overload_gives_no_wrong_verdict(patched_build, kind):
    with setups.started(setups.EVS, kind) as rig:
        for case in (gated("set_max:50"), gated("mov_max:20", stateful=True)):
            trial = rig.trial(case, 0.002, 10**7, linger_ms=1000)
            assert trial["wrong"] == 0
            assert min(trial["delivered"], trial["filtered"]) > 20


VICTIM = """
import sys, time
from evs_tools.build import build
from evs_tools.testbeds.kinds import KINDS
with KINDS[sys.argv[1]](build()) as testbed, testbed.sink.start("sleep", 60):
    print("ready", flush=True)
    time.sleep(60)
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_behind(patched_build, kind, how, tmp_path_factory):
    def machine():
        settings = ["net/ipv4/tcp_rmem", "net/core/rmem_max", "kernel/pty/max"]
        values = [Path("/proc/sys", setting).read_text() for setting in settings]
        return socket.if_nameindex(), process.run("ip", "netns"), values

    before, scratch = machine(), tmp_path_factory.mktemp("t")
    argv = ("env", "--default-signal=INT", f"TMPDIR={scratch}", sys.executable, "-c", VICTIM, kind)
    with process.running(*argv, stdout=subprocess.PIPE, text=True) as victim:
        assert victim.stdout.readline() == "ready\n"
        assert machine() == before
        assert list(scratch.iterdir())
        family = children(victim.pid)
        assert len(family) >= 7  # A namespace, two daemons, three hosts and more.
        os.killpg(victim.pid, how)
        victim.wait(30)
    process.wait_for(lambda: not any(map(is_alive, family)), "the children to end")
    assert not list(scratch.iterdir())
    assert machine() == before
