"""The vpatch action inside the DPDK datapath."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from evs_tools import frames
from evs_tools.build import Variant, build
from evs_tools.scan import scan
from experiments.dpdk_rig import OUT, DpdkRig, compare
from experiments.framework import Figure, Result, Run, Sample, experiment, ratio, select
from experiments.matching import inputs
from experiments.matching.sets import put_set, show_set
from experiments.rig.data import data_files
from ryu_app.patterns.files import read_set
from ryu_app.patterns.signature import Signature

N_PACKETS = 2048
N_STREAMS = 64
N_COSTLY = 32
SMALL = 80

ORDINARY = "full-size UDP"
NEAR_MISSES = "full-size, built to pass the filters"
FLOOD = "full-size, built to match throughout"


class Case(NamedTuple):
    name: str
    signatures: list[Signature]


@experiment("The vpatch action")
@click.option("--only", default="", metavar="TEXT", help="Run the sets whose names hold TEXT.")
def command(run: Run, only: str) -> Result:
    """Packets and bits a second through vpatch, on one core of the DPDK datapath.

    The core receives from net_pcap, runs vpatch_miss and sends to net_null. Ordinary payloads are
    the HTTP captures, cut to 80 or 1,460 bytes; as TCP they form 64 streams. The sets are samples
    of the rules' fast patterns of four bytes or more, filled up with host names beyond 9,292, and
    then the rules themselves as signatures. The costly payloads come from a hill-climbing search
    that reads the matcher's own tables, once shunning real matches and once seeking them. Bits
    are those of the payloads.
    """
    rules = data_files("rules/*/*.rules")
    captures = data_files("captures/*.pcap")
    real = inputs.fast_patterns(rules)
    signatures = read_set(b"\n".join(path.read_bytes() for path in rules)).signatures
    cases = [Case("no action", [])]
    for size in run.pick((10, 1000, 100_000), (10, 100, 1000, 10_000, 100_000)):
        patterns = enumerate(inputs.sample_patterns(real, size), 1)
        cases.append(Case(f"{size:,} patterns", [Signature(i, "", (p,)) for i, p in patterns]))
    cases.append(Case(f"{len(signatures):,} IDS rules", signatures))
    cases = [case for case in cases if only in case.name]
    if not cases:
        raise click.BadParameter(f"no set's name holds {only!r}", param_hint="--only")

    http = inputs.capture_payloads(captures)
    traffics = {case.name: dict(_traffics(case, http)) for case in cases}
    samples: list[Sample] = []
    with DpdkRig(build(Variant.PATCHED)) as rig:
        for round_, case in run.rounds(cases, quick=1, full=3):
            samples += _measure(rig, case, traffics[case.name], round_)

    def worst(traffic: str) -> float | None:
        costs = [
            ratio(select(samples, case=c.name), "cycles", {"setup": traffic}, {"setup": ORDINARY})
            for c in cases
            if c.signatures
        ]
        return max((cost.median for cost in costs), default=None)

    totals = scan(signatures, captures).totals
    summary = {
        "worst_cost_of_passing_the_filters": worst(NEAR_MISSES),
        "worst_cost_of_matching_throughout": worst(FLOOD),
        "share_of_packets_for_the_ids": totals["hit"] / totals["packets"],
        "share_of_payloads_for_the_ids": totals["hit"] / totals["with_payload"],
    }
    figures = [
        Figure("Packets", "mpps", "million a second", log_y=True),
        Figure("Payload", "gbps", "Gb/s", log_y=True),
        Figure("Cycles", "cycles", "cycles a packet", log_y=True),
        Figure("Memory", "megabytes", "MB", log_y=True),
        Figure("Compile time", "compile_ms", "ms", log_y=True),
    ]
    return Result(samples, figures, summary, label="DPDK, one core")


def _traffics(case: Case, http: Sequence[bytes]) -> Iterator[tuple[str, tuple[float, list[bytes]]]]:
    """Yields the name of each traffic, with its mean payload size and its frames."""

    def many(payloads: Sequence[bytes]) -> list[bytes]:
        return list(itertools.islice(itertools.cycle(payloads), N_PACKETS))

    full = inputs.FULL_PAYLOAD
    small = inputs.cut(inputs.text_of(http), SMALL)
    large = many(inputs.cut(b"".join(http), full))
    yield "small UDP", (SMALL, list(map(frames.udp, small)))
    yield ORDINARY, (full, list(map(frames.udp, large)))

    # The SYNs start each stream afresh when the capture comes round again.
    length = N_PACKETS // N_STREAMS
    segments = [frames.tcp(b"", 0, port, flags=frames.SYN) for port in range(N_STREAMS)]
    for i, port in itertools.product(range(length), range(N_STREAMS)):
        segments.append(frames.tcp(large[port * length + i], 1 + i * full, port))
    yield "full-size TCP", (full * N_PACKETS / len(segments), segments)

    patterns = dict.fromkeys(p for signature in case.signatures for p in signature.patterns)
    for name, hit in ((NEAR_MISSES, False), (FLOOD, True)) if patterns else ():
        payloads = inputs.costly_payloads(patterns, N_COSTLY, full, hit)
        yield name, (full, list(map(frames.udp, many(payloads))))


def _measure(
    rig: DpdkRig, case: Case, traffics: dict[str, tuple[float, list[bytes]]], round_: int
) -> Iterator[Sample]:
    sample = {"round": round_, "case": case.name}
    if case.signatures:
        with rig.running() as switch:
            put_set(switch, "set", case.signatures)
            shown = show_set(switch, "set")
        figures = {"megabytes": shown["memory"] / 1e6, "compile_ms": shown["compile_ms"]}
        yield {**sample, "setup": shown["variant"], **figures}

    gate = "vpatch_miss:set," if case.signatures else ""
    for name, (size, packets) in traffics.items():
        rig.load([f"actions={gate}output:{OUT}"], packets, warm_up=0.1)
        [reading] = compare([rig], 3, 0.05)
        rate = reading.packets_per_second
        figures = {"cycles": reading.cycles, "mpps": rate / 1e6, "gbps": rate * size * 8 / 1e9}
        yield {**sample, "setup": name, **figures}
