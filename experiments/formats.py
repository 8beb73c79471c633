"""Cycles per event of filtering StatsD, Influx, JSON and CSV, beside a stock redirect."""

import random
from collections.abc import Iterator

import click

from evs_tools import frames, process, replay
from evs_tools.build import Variant, build
from evs_tools.errors import EvsError
from experiments.dpdk_rig import EVENT_PORT, FORWARD, STOCK_RULE, DpdkRig, compare
from experiments.framework import Figure, Result, Run, Sample, experiment, ratio
from ryu_app.queries import linker
from ryu_app.queries.compiler import compile_module

EVENT_LEN = 100  # With its line feed.
N_EVENTS = 16_000
MANY = 20

# The columns, and an event whose `pad` brings it to EVENT_LEN.
FORMATS = {
    "STATSD": (
        "",
        "shop.checkout.request.latency:{value}|ms|@0.5"
        "|#host:web{host},region:eu-west-1,build:{pad}",
    ),
    "INFLUX": (
        "(value FLOAT)",
        "s,host=web{host},region=eu-west-1,build={pad} "
        "idle={idle},value={value},procs={procs}i {time}",
    ),
    "JSON": (
        "(value FLOAT)",
        '{{"host":"web{host}","build":"{pad}","idle":{idle},'
        '"value":{value},"procs":{procs},"time":{seconds}}}',
    ),
    "CSV": (
        "(host TEXT, region TEXT, build TEXT, idle FLOAT, value FLOAT)",
        "web{host},eu-west-1,{pad},{idle},{value},{procs},{time},running,true",
    ),
}


def _events(rng: random.Random, template: str) -> Iterator[bytes]:
    for _ in range(N_EVENTS):
        values = {
            "host": rng.randrange(200),
            "value": rng.randrange(10_000) / 100,
            "idle": rng.randrange(1000) / 10,
            "procs": rng.randrange(500),
            "seconds": (seconds := 1_800_000_000 + rng.randrange(10**6)),
            "time": seconds * 10**9 + rng.randrange(10**9),
        }
        pad = "x" * (EVENT_LEN - 1 - len(template.format(pad="", **values)))
        yield template.format(pad=pad, **values).encode() + b"\n"


def _packets(events: list[bytes], n: int) -> list[bytes]:
    payloads = (b"".join(events[at : at + n]) for at in range(0, len(events), n))
    return [frames.udp(payload, destination=EVENT_PORT) for payload in payloads]


def _load(rig: DpdkRig, format: str, packets: list[bytes]) -> None:
    text = f"""CREATE SOURCE s {FORMATS[format][0]} FORMAT {format} AT '10.0.0.2:{EVENT_PORT}';
        DROP FROM s WHERE value < 50"""
    program = linker.Program([compile_module(format, text)])
    rig.load([FORWARD], packets, warm_up=0)
    with rig.running() as switch:
        replay.install(switch, program, lambda _: None, [FORWARD])

        def is_filtering() -> bool:
            shown = replay.control(switch, "object/show", kind=linker.KIND, name=linker.NAME)
            (listener,), (statement,) = shown["listeners"], shown["statements"]
            if listener["uncovered"] or listener["non_events"]:
                raise EvsError(f"the query did not process every event: {shown}")
            return bool(statement["selected"] > N_EVENTS)

        process.wait_for(is_filtering, "the query to get its events")


@experiment("Cycles per event of each format")
@click.option("--only", multiple=True, type=click.Choice(list(FORMATS)), help="Run this format.")
def command(run: Run, only: tuple[str, ...]) -> Result:
    """Cycles per event of a filter on one column, on the DPDK datapath, against the stock redirect.

    One polling core receives 16,000 different events of 100 bytes from net_pcap, over and over,
    one or twenty to a datagram, and sends to net_null. The filter drops half of them, at random,
    so every datagram of twenty is rewritten. The stock switch redirects the single events, and the
    two switches take turns on the core. Cycles are those of pmd-perf-show, and include the ports'
    own work."""
    builds = build(Variant.STOCK), build(Variant.PATCHED)
    formats = only or tuple(FORMATS)
    samples: list[Sample] = []
    for round_, _ in run.rounds([None], quick=1, full=5):
        with DpdkRig(builds[0]) as stock, DpdkRig(builds[1]) as evs:
            for format in formats:
                events = list(_events(random.Random(round_), FORMATS[format][1]))
                stock.load([STOCK_RULE, FORWARD], _packets(events, 1), warm_up=0.05)
                for n in 1, MANY:
                    _load(evs, format, _packets(events, n))
                    theirs, ours = compare([stock, evs], run.pick(3, 7), 0.05)
                    case = {"round": round_, "case": f"{format} ×{n}"}
                    samples.append(case | {"setup": "stock", "cycles": theirs.cycles})
                    samples.append(case | {"setup": "EVS", "cycles": ours.cycles / n})

    summary: dict[str, object] = {
        case: ratio(
            samples, "cycles", {"case": case, "setup": "EVS"}, {"case": case, "setup": "stock"}
        )
        for case in dict.fromkeys(sample["case"] for sample in samples)
    }
    figure = Figure("Cycles per event", y="cycles", unit="cycles an event")
    return Result(samples, [figure], summary=summary, label="DPDK, one core")
