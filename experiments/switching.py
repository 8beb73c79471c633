"""The thesis's 5.4.2: plain switching."""

import json
import re
import statistics
from dataclasses import replace

from evs_tools import debs, process
from evs_tools.errors import EvsError
from evs_tools.process import Arg
from evs_tools.testbeds.base import Testbed
from evs_tools.testbeds.hosts import SINK, LocalHost
from experiments.framework import Figure, Result, Run, Sample, experiment, ratio
from experiments.rig import setups
from experiments.rig.cases import REDIRECT
from experiments.rig.setups import Rig
from experiments.rig.sweep import compare, testbed_option

_RULES = replace(setups.EVS, name="EVS with an event rule")
_NO_RULES = replace(setups.EVS_BROKER, name="EVS")
_STOCK = replace(setups.STOCK_BROKER, name="Stock OVS")
_BRIDGE = replace(setups.BRIDGE_BROKER, name="Linux bridge")


def _throughput(testbed: Testbed, iperf3: str, seconds: int) -> float:
    """Returns the megabits a second of one TCP stream."""
    with testbed.sink.start(iperf3, "--server", "--one-off", "--forceflush") as server:
        while "listening" not in (line := server.readline()):
            if not line:
                raise EvsError(f"iperf3 did not start: {server.wait()}")
        output = testbed.source.run(iperf3, "--client", SINK.ip, "--time", seconds, "--json")
    return float(json.loads(output)["end"]["sum_received"]["bits_per_second"]) / 1e6


def _round_trips(testbed: Testbed, *argv: Arg) -> list[float]:
    """Runs hping3 or ping against the sink, and returns the microseconds of each round trip."""
    output = testbed.source.run(*argv, "-n", SINK.ip)
    return [1000 * float(ms) for ms in re.findall(r"(?:rtt|time)=([\d.]+) ms", output)]


@experiment("Plain switching")
@testbed_option
def command(run: Run, testbed: str) -> Result:
    """TCP throughput and round trip of traffic that is not events.

    iperf3 sends one TCP stream, and hping3 sends a SYN every millisecond to a closed port.
    hping3 adds about half a millisecond of its own and reports in steps of 100 µs, which would
    hide any difference, so ping is timed as well. A Linux bridge passes 64 KB segments whole,
    which Open vSwitch's userspace datapath cannot do on these ports.
    """
    iperf3 = str(debs.unpacked("iperf3") / "usr/bin/iperf3")
    hping3 = process.require("hping3", "hping3")
    ping = process.require("ping", "iputils-ping")
    count = run.pick(300, 500)

    def measure(rig: Rig) -> list[Sample]:
        if not isinstance(rig.testbed.source, LocalHost):
            raise EvsError(f"the hosts of the testbed {testbed} have no iperf3 or hping3")
        if rig.setup is _RULES:
            rig.trial(REDIRECT, 0.01, rig.testbed.rate)  # Its rule stays in force.
        syns = _round_trips(rig.testbed, hping3, "--syn", "-p", 9, "-c", count, "-i", "u1000")
        echoes = _round_trips(rig.testbed, ping, "-c", count, "-i", 0.001)
        mbps = _throughput(rig.testbed, iperf3, run.pick(1, 2))
        return [
            {"mbps": mbps, "hping3_us": statistics.mean(syns), "ping_us": statistics.median(echoes)}
        ]

    among = [_RULES, _STOCK, _NO_RULES, *([_BRIDGE] if testbed in setups.NAMESPACE_KINDS else [])]
    result = compare(run, testbed, measure, among)
    for name, key in (("throughput", "mbps"), ("hping3", "hping3_us"), ("ping", "ping_us")):
        quotient = ratio(result.samples, key, {"setup": _RULES.name}, {"setup": _STOCK.name})
        result.summary[f"{name}_ratio_to_stock"] = quotient
    result.figures = [
        Figure("iperf3 throughput", "mbps", "Mbit/s", x="setup", series="case", log_y=True),
        Figure("Mean round trip of hping3", "hping3_us", "µs", x="setup", series="case"),
        Figure("Median round trip of ping", "ping_us", "µs", x="setup", series="case"),
    ]
    return result
