"""Cycles per packet on the DPDK datapath, beside stock Open vSwitch."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import click

from evs_tools import frames
from evs_tools.build import Variant, build
from experiments.dpdk_rig import (
    EVENT_LEN,
    EVENT_PORT,
    FORWARD,
    MATCH,
    N_PACKETS,
    REDIRECT,
    STOCK_RULE,
    DpdkRig,
    compare,
)
from experiments.framework import Figure, Result, Run, Sample, experiment, ratio

NEXT_RULE = f"priority=1,{STOCK_RULE}"
EVENT_RULE = f"{MATCH},e_type=T0,actions=mov_max:20,{REDIRECT}"


@dataclass(frozen=True)
class Case:
    name: str
    stock: list[str]
    evs: list[str]
    packet: Callable[[random.Random], bytes]


def _reading(rng: random.Random) -> str:
    """Returns a value between -100 and 1,000, with up to two decimals."""
    return f"{rng.uniform(-100, 1000):.{rng.randrange(3)}f}"


def _plain(_: random.Random, event: str, source: int = 1000, v6: bool = False) -> bytes:
    return frames.udp(f"{event},".ljust(EVENT_LEN, "7").encode(), source, EVENT_PORT, v6)


def _bare(_: random.Random, event: str) -> bytes:
    return frames.udp(f"{event.rpartition(',')[0]}\n".encode(), destination=EVENT_PORT)


def _events(
    name: str,
    n_types: int,
    gate: str,
    value: Callable[[random.Random], str] = _reading,
    prefix: str = "T",
    frame: Callable[[random.Random, str], bytes] = _plain,
) -> Case:
    """One rule for each type, each with an operand of its own in place of "{}"."""

    def packet(rng: random.Random) -> bytes:
        return frame(rng, f"EVNT,{prefix}{rng.randrange(n_types)},{value(rng)},{_reading(rng)}")

    rules = [
        f"{MATCH},e_type={prefix}{i},actions={gate.format(f'{i:03}')}{REDIRECT}"
        for i in range(n_types)
    ]
    types = "1 type" if n_types == 1 else f"{n_types:,} types"
    return Case(f"{name}, {types}", [STOCK_RULE, FORWARD], [*rules, FORWARD], packet)


def _other_udp(rng: random.Random) -> bytes:
    return frames.udp(rng.randbytes(EVENT_LEN), destination=53)


def _other_payload(rng: random.Random) -> bytes:
    line = f"cpu.{rng.randrange(100)}:{_reading(rng)}|g"
    return frames.udp(line.ljust(EVENT_LEN).encode(), destination=EVENT_PORT)


def _other_mix(rng: random.Random) -> bytes:
    make: Callable[..., bytes] = frames.udp if rng.randrange(2) else frames.tcp
    return make(rng.randbytes(20), source=rng.randrange(1024, 1280), destination=443)


def _cases() -> list[Case]:
    plain, stock, evs = [FORWARD], [STOCK_RULE, FORWARD], [EVENT_RULE, FORWARD]
    cases = [
        Case("not events, no rule", plain, plain, _other_udp),
        Case("not events, beside a plain rule", stock, stock, _other_udp),
        Case("not events, beside an event rule", stock, evs, _other_udp),
        Case("not events, to an event rule's port", stock, [*evs, NEXT_RULE], _other_payload),
        Case("not events, 512 flows, beside an event rule", stock, evs, _other_mix),
    ]
    for n in (1, 1000):
        cases += [
            _events("type", n, ""),
            _events("set_max, all pass", n, "set_max:2000.{},"),
            _events("set_max, half pass", n, "set_max:450.{},"),
            _events("attr_cmp, half pass", n, "attr_cmp:1,"),
            _events("mov_max, few pass", n, "mov_max:20.{},"),
            _events("mov_max, all equal and pass", n, "mov_max:20.{},", lambda _: "81.5"),
        ]
    return [*cases, *_other_shapes()]


def _other_shapes() -> list[Case]:
    """Events that are less like those that the datapath is tuned for."""
    gate = "set_max:2000.{},"
    ipv6 = _events("IPv6", 1, gate, frame=lambda rng, event: _plain(rng, event, v6=True))
    by_value = _events("match on attr1", 1, "", lambda rng: f"{rng.randrange(1000) / 10}")

    def over_ipv6(flows: list[str]) -> list[str]:
        redirect = "set_field:fd00::9->ipv6_dst"
        flows = [flow.replace("udp,nw_dst=10.0.0.2", "udp6") for flow in flows]
        return [flow.replace("mod_nw_dst:10.1.1.1", redirect) for flow in flows]

    return [
        _events("long names", 1000, gate, prefix="floor.temp"),
        _events("no tail, a newline", 1, gate, frame=_bare),
        _events("17 digits", 1, gate, lambda rng: repr(rng.uniform(0, 100))),
        _events("2,000 senders", 1, gate, frame=lambda r, e: _plain(r, e, r.randrange(2000))),
        replace(ipv6, stock=over_ipv6(ipv6.stock), evs=over_ipv6(ipv6.evs)),
        replace(by_value, evs=[f"{MATCH},e_type=T0,e_attr1=80,actions=drop", NEXT_RULE]),
    ]


@experiment("Cycles per packet")
@click.option("--only", default="", metavar="REGEX", help="Run the cases whose names match.")
def command(run: Run, only: str) -> Result:
    """Cycles per packet on the DPDK datapath, against stock Open vSwitch.

    One polling core receives 16,384 different frames of 74 bytes, over and over, from net_pcap
    and sends to net_null. Both switches get the same frames and take turns on that core, in slices
    of a twentieth of a second or more. For events, the stock switch redirects every packet, and
    EVS has one rule for each type. Types come in random order, and values vary in sign, digits and
    decimals. Cycles are those of pmd-perf-show, and include the ports' own work."""
    cases = [case for case in _cases() if re.search(only, case.name)]
    if not cases:
        raise click.BadParameter(f"no case's name matches {only!r}", param_hint="--only")
    builds = build(Variant.STOCK), build(Variant.PATCHED)
    samples: list[Sample] = []
    for round_, _ in run.rounds([None], quick=1, full=5):
        # New processes each round, since where memory happens to lie is worth a few cycles.
        with DpdkRig(builds[0]) as stock, DpdkRig(builds[1]) as evs:
            for case in cases:
                rng = random.Random(round_)
                packets = [case.packet(rng) for _ in range(N_PACKETS)]
                stock.load(case.stock, packets, warm_up=0.05)
                evs.load(case.evs, packets)
                readings = compare([stock, evs], run.pick(3, 5), 0.05)
                samples += [
                    {"round": round_, "case": case.name, "setup": setup, **reading._asdict()}
                    for setup, reading in zip(("stock", "EVS"), readings, strict=True)
                ]

    ratios = {
        case.name: ratio(
            samples,
            "cycles",
            {"case": case.name, "setup": "EVS"},
            {"case": case.name, "setup": "stock"},
        )
        for case in cases
    }
    figure = Figure("Cycles per packet", y="cycles", unit="cycles a packet")
    return Result(samples, [figure], summary=ratios, label="DPDK, one core")
