"""Runs cases on set-ups, in interleaved rounds."""

from collections.abc import Callable, Sequence

import click

from evs_tools.testbeds.kinds import KINDS
from experiments.framework import Figure, Result, Run, Sample, ratio
from experiments.rig import setups
from experiments.rig.cases import Case
from experiments.rig.setups import Rig, Setup

testbed_option = click.option(
    "--testbed",
    type=click.Choice(list(KINDS)),
    default="afxdp",
    show_default=True,
    help="Where the hosts run, and on what kind of port.",
)


def compare(
    run: Run,
    kind: str,
    measure: Callable[[Rig], list[Sample]],
    among: Sequence[Setup] | None = None,
    rounds: int = 3,
    realtime: bool = False,
) -> Result:
    """Starts each set-up afresh in each round, and collects the samples that `measure` takes.

    Any wrong verdict in them is a failure."""
    among = among or setups.usual(kind)
    setups.prepare(among)
    result = Result([])
    if realtime and not setups.realtime_is_allowed():
        realtime = False
        result.notes.append("Real-time priority was refused, so other work adds to the tails.")
    for round_, setup in run.rounds(among, quick=rounds):
        with setups.started(setup, kind, realtime) as rig:
            result.samples += [{"round": round_, "setup": setup.name, **s} for s in measure(rig)]
            if setup.switch:
                trip = ", round trip" if rig.testbed.round_trip else ""
                result.label = rig.testbed.label + trip

    if streams := [s for s in result.samples if "wrong" in s]:
        for name, key in (("events", "sent"), ("lost", "lost"), ("wrong_verdicts", "wrong")):
            result.summary[name] = sum(s[key] for s in streams)
        result.failures = [
            f"{s['setup']} gave {s['wrong']} wrong verdicts at {s['rate']} events a second"
            for s in streams
            if s["wrong"]
        ]
    return result


def sweep(
    run: Run,
    kind: str,
    cases: Sequence[Case],
    among: Sequence[Setup] | None = None,
    seconds: float = 0.15,
    rounds: int = 3,
    realtime: bool = True,
) -> Result:
    """Runs every case on every set-up, for `seconds` in a quick run."""

    def measure(rig: Rig) -> list[Sample]:
        usual = rig.testbed.rate
        duration = run.pick(seconds, max(3 * seconds, 2)) * max(1000 / usual, 1)
        return [
            {"case": case.name, "group": case.group, **rig.trial(case, duration, usual)}
            for case in cases
        ]

    return compare(run, kind, measure, among, rounds, realtime)


def latency_sweep(run: Run, kind: str, cases: Sequence[Case], *figures: Figure) -> Result:
    """A sweep whose headline is the case in which EVS gains least on stock OVS with the broker."""
    result = sweep(run, kind, cases)
    result.figures = list(figures) or [Figure("Median latency", "p50_us", "µs")]
    timed = {(s["group"], s["case"]) for s in result.samples if "p50_us" in s}
    result.summary["worst_p50_ratio_to_stock_broker"] = max(
        ratio(
            result.samples,
            "p50_us",
            {"setup": setups.EVS.name, "group": group, "case": case},
            {"setup": setups.STOCK_BROKER.name, "group": group, "case": case},
        )
        for group, case in timed
    )
    return result
