"""The ways of getting events from the source to the sink that the experiments compare."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from typing import Literal

from evs_tools import debs, process, traffic
from evs_tools.build import Variant, build
from evs_tools.model import Rule
from evs_tools.outcome import account
from evs_tools.switch import Switch
from evs_tools.testbeds.base import BRIDGE, EVENT_PORT, Testbed
from evs_tools.testbeds.hosts import BROKER, SINK, LocalHost
from evs_tools.testbeds.kinds import KINDS
from evs_tools.testbeds.namespaces import LinuxBridgeTestbed
from experiments.framework import Sample
from experiments.rig.cases import Case
from experiments.rig.usage import cpu_seconds

NAMESPACE_KINDS = ("afxdp", "afpacket")
UNPOLLED_KINDS = ("afpacket", "mininet")
_REALTIME = ("chrt", "--fifo", "1")
_TO_BROKER = f"udp,nw_dst={BROKER.ip},tp_dst={EVENT_PORT}"


@dataclass(frozen=True)
class Setup:
    name: str
    switch: Variant | None  # None is a Linux bridge.
    decider: Literal["switch", "evntbroker", "nats"]
    idle_sleep: bool = False
    one_core: bool = False  # All three hosts share a core, so that none waits for another to wake.


EVS = Setup("EVS", Variant.PATCHED, "switch")
STOCK_BROKER = Setup("Stock OVS + broker", Variant.STOCK, "evntbroker")
EVS_BROKER = Setup("EVS + broker", Variant.PATCHED, "evntbroker")
BRIDGE_BROKER = Setup("Linux bridge + broker", None, "evntbroker")
BRIDGE_NATS = Setup("Linux bridge + NATS", None, "nats")


def usual(kind: str) -> list[Setup]:
    """Returns the set-ups that every experiment runs on the testbed `kind`."""
    return [EVS, STOCK_BROKER, EVS_BROKER, *([BRIDGE_BROKER] if kind in NAMESPACE_KINDS else [])]


def realtime_is_allowed() -> bool:
    """Returns false where real-time priority is withheld, as in many containers."""
    return subprocess.call([*_REALTIME, "true"], stderr=subprocess.DEVNULL) == 0


def prepare(setups: Sequence[Setup]) -> None:
    """Builds and fetches what `setups` need, so that none of that falls between measurements."""
    for variant in {setup.switch for setup in setups if setup.switch}:
        build(variant)
    for name in traffic.TOOLS:
        traffic.tool(name)
    if any(setup.decider == "nats" for setup in setups):
        debs.unpacked("nats-server")


@contextmanager
def started(setup: Setup, kind: str, realtime: bool = False) -> Iterator["Rig"]:
    """Yields `setup`, running on the testbed `kind` with every address learnt.

    With `realtime`, what runs on the hosts takes precedence over the machine's other work."""
    with ExitStack() as stack:
        testbed = stack.enter_context(
            KINDS[kind](build(setup.switch), idle_sleep=setup.idle_sleep)
            if setup.switch
            else LinuxBridgeTestbed()
        )
        words = [*_REALTIME] if realtime else []
        if setup.one_core:
            words += ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
        for host in testbed.hosts.values():
            if isinstance(host, LocalHost):
                host.prefix = [*host.prefix, *words]
        traffic.introduce(testbed)
        pids = [testbed.switch.pid] if setup.switch else []
        if setup.decider == "nats":
            pids.append(stack.enter_context(_nats_server(testbed)))
        yield Rig(setup, testbed, pids)


@dataclass
class Rig:
    """A running set-up."""

    setup: Setup
    testbed: Testbed
    pids: list[int]  # Of the switch and of NATS.

    def trial(self, case: Case, seconds: float, rate: int, linger_ms: int = 300) -> Sample:
        """Sends the events of `case` for `seconds`, under fresh rules, and accounts for them."""
        rows, expected = case.stream(case.warm_up + max(int(rate * seconds), 1))
        broker = None
        with ExitStack() as stack:
            if self.setup.decider == "switch":
                _install(self.testbed.switch, case.rules)
            elif self.setup.decider == "evntbroker":
                broker = stack.enter_context(_broker(self.testbed, case.rules))
            start, cpu_before = time.monotonic(), sum(map(cpu_seconds, self.pids))
            delivery = traffic.stream(
                self.testbed,
                rows,
                expected,
                rate,
                warm_up=case.warm_up,
                linger_ms=linger_ms,
                keep=case.stateful,
                nats=self.setup.decider == "nats",
            )
            cores = (sum(map(cpu_seconds, self.pids)) - cpu_before) / (time.monotonic() - start)

        filtered = 0
        if broker:
            filtered = broker.report["received"] - broker.report["forwarded"]
            cores += broker.report["cpu_seconds"] / delivery.source["seconds"]
        elif self.setup.decider == "switch":
            filtered = _filtered(self.testbed.switch)
        return {
            "rate": rate,
            "sent_per_second": round(len(rows) / delivery.source["seconds"]),
            **asdict(account(case.rules, rows, expected, delivery, filtered)),
            **{key: value for key, value in delivery.latency.items() if key.endswith("_us")},
            "source_late_p99_us": delivery.source["late_p99_us"],
            "cpu_percent": round(100 * cores, 2),
        }


def _match(rule: Rule) -> list[str]:
    return [f"{name}={value}" for name, value in rule.match.items()]


def _install(switch: Switch, rules: Sequence[Rule]) -> None:
    """Replaces the switch's event rules, and with them all counters and state."""
    redirect = [f"mod_dl_dst:{SINK.mac}", f"mod_nw_dst:{SINK.ip}", "NORMAL"]
    flows = [f"priority=1,{_TO_BROKER},actions=drop"]
    for rule in rules:
        match, actions = ",".join(_match(rule)), ",".join([*rule.gates, *redirect])
        flows.append(f"priority=2,{_TO_BROKER},{match},actions={actions}")
    switch.ofctl("del-flows", BRIDGE, _TO_BROKER)
    switch.ofctl("--bundle", "add-flows", BRIDGE, "-", input="\n".join(flows))
    switch.appctl("evs/sync", BRIDGE)


def _filtered(switch: Switch) -> int:
    """Returns how many events the gates and the drop rule have discarded."""
    switch.appctl("revalidator/purge")  # Moves the datapath's counts to the rules.
    drop_rule = switch.ofctl("dump-flows", BRIDGE, _TO_BROKER)
    dropped = re.findall(r"n_packets=(\d+).* actions=drop$", drop_rule, re.MULTILINE)
    gates = json.loads(switch.appctl("evs/control", BRIDGE, '{"command": "gates"}'))["gates"]
    return sum(map(int, dropped)) + sum(int(gate["dropped"]) for gate in gates)


@contextmanager
def _broker(testbed: Testbed, rules: Sequence[Rule]) -> Iterator[traffic.Listener]:
    with process.scratch_dir() as scratch:
        file = scratch / "rules"
        file.write_text("".join(" ".join([*_match(r), *r.gates]) + "\n" for r in rules))
        with traffic.listening(
            testbed.broker,
            "evntbroker",
            *("--listen", f"{BROKER.ip}:{EVENT_PORT}", "--to", f"{SINK.ip}:{EVENT_PORT}"),
            *("--rules", testbed.broker.put(file)),
        ) as listener:
            yield listener


@contextmanager
def _nats_server(testbed: Testbed) -> Iterator[int]:
    """Runs Debian's NATS server on the broker's host, and yields its process ID."""
    assert isinstance(testbed.broker, LocalHost)
    server = next(debs.unpacked("nats-server").glob("usr/*bin/nats-server"))
    with process.scratch_dir() as scratch:
        log = scratch / "log"
        log.touch()
        options = ("--addr", BROKER.ip, "--port", traffic.NATS_PORT, "--log", log)
        with process.running(*testbed.broker.prefix, server, *options) as child:
            process.wait_for(lambda: "Server is ready" in log.read_text(), "NATS to start")
            yield child.pid
