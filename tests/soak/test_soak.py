"""A short soak, and planted faults that show each of its checks at work."""

import os
import signal
import socket
from contextlib import ExitStack

import pytest

from evs_tools.build import Variant, build
from evs_tools.testbeds.base import BRIDGE
from tests.soak import rest, subjects
from tests.soak.soak import Soak


def test_a_short_soak(dpdk_build):
    soak = Soak(dpdk_build, "memif", n_lanes=1, seed=1).run(15)
    print("\n".join(soak.lines))
    assert not soak.findings
    assert soak.churn.counts["restarts"] >= 2
    assert any(line.startswith("switch's memory") for line in soak.lines)


@pytest.mark.slow
@pytest.mark.parametrize("variant", [Variant.SANITIZED, Variant.THREADS])
def test_a_soak_under_a_sanitizer(variant):
    assert not Soak(build(variant), "afxdp", n_lanes=2, seed=1).run(120).findings


def once(fault):
    def meddle(soak, done=[]):  # noqa: B006
        if not done:
            done.append(fault(soak))

    return meddle


def crash(soak):
    os.kill(soak.switch.pid, signal.SIGSEGV)


def kill_the_controller(soak):
    os.kill(soak.controller.pid, signal.SIGKILL)


def acknowledge_early(soak):
    """Has each change take effect only after the lanes were told that it had."""
    for changer in soak.churn.changers:

        def change(send, entry=changer.entry, change=changer.change):
            def send_late(request):
                entry.acknowledged = entry.requested
                send(request)

            change(send_late)

        changer.change = change


def lose_the_state(soak):
    """Gives the moving maximum a new gate that is the same, but has forgotten its thresholds."""
    port = next(each.port for each in soak.churn.changers if each.name == "moving_maximum")
    flow = soak.switch.ofctl(
        "-OOpenFlow13", "--no-stats", "dump-flows", BRIDGE, f"udp,tp_dst={port}"
    )
    soak.switch.ofctl(
        "-OOpenFlow13",
        "--bundle",
        "add-flows",
        BRIDGE,
        "-",
        input=f"delete udp,tp_dst={port}\n{flow}",
    )


def drop_uncounted(soak):
    """Takes some of the windows' results on their way to the host."""
    port = subjects.RESULTS_PORT
    soak.switch.ofctl("add-flow", BRIDGE, f"priority=99,hard_timeout=1,udp,tp_dst={port},actions=")


def hoard_rules(soak):
    number = soak.churn.counts["flowentry"]
    soak.churn.send(rest.flows(*(rest.flow(1, e_type=f"{number}.{i}") for i in range(500))))


def findings(build, meddle, seconds=10):
    soak = Soak(build, "memif", n_lanes=1, seed=1).run(seconds, meddle)
    print(*(f"[{check}] {why[:200]}" for check, why in soak.findings), sep="\n")
    return {check for check, _ in soak.findings}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("meddle", "check"),
    [
        pytest.param(once(crash), "crash", id="switch"),
        pytest.param(once(kill_the_controller), "crash", id="controller"),
        pytest.param(once(acknowledge_early), "verdicts", id="early"),
        pytest.param(lose_the_state, "verdicts", id="state"),
        pytest.param(once(drop_uncounted), "books", id="loss"),
    ],
)
def test_a_planted_fault_is_found(dpdk_build, meddle, check):
    assert check in findings(dpdk_build, meddle)


@pytest.mark.slow
def test_planted_leaks_are_found(dpdk_build):
    with ExitStack() as stack:

        def leak(soak):
            hoard_rules(soak)
            control = stack.enter_context(socket.socket(socket.AF_UNIX))
            control.connect(str(soak.switch.rundir / f"ovs-vswitchd.{soak.switch.pid}.ctl"))
            with soak.switch.netns.entered():
                address = "127.0.0.1", int(soak.controller.url.rpartition(":")[2])
                stack.enter_context(socket.create_connection(address)).sendall(b"GET ")

        assert findings(dpdk_build, leak, seconds=30) >= {
            *(
                f"{who}'s {what}"
                for who in ("switch", "controller")
                for what in ("memory", "descriptors")
            ),
            "store's size",
        }
