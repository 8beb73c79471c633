"""The highest rate that each set-up holds."""

import math

from experiments.framework import Figure, Result, Run, Sample, experiment, ratio
from experiments.rig import setups
from experiments.rig.cases import REDIRECT, Case, gated
from experiments.rig.setups import BRIDGE_BROKER, BRIDGE_NATS, EVS, STOCK_BROKER, Rig
from experiments.rig.sweep import compare, testbed_option

_FILTER = gated("set_min:90")
_BACKLOG_US = 10_000


def _search(rig: Rig, case: Case, seconds: float, steps: int) -> list[Sample]:
    """Bisects the logarithm of the rate. Returns every trial, and last the result."""
    low, high = rig.testbed.rate * 5.0, rig.testbed.rate * 1000.0
    if rig.testbed.round_trip:
        low /= 10
    if rig.setup is BRIDGE_NATS:
        high *= 4
    best, samples = 0, []
    for _ in range(steps):
        rate = int(float(f"{math.sqrt(low * high):.3g}"))
        trial = rig.trial(case, seconds, rate, linger_ms=50)
        samples.append({"case": f"{case.name} trial", **trial})
        if trial["lost"] or trial.get("p90_us", math.inf) > _BACKLOG_US:
            high = rate
        else:
            low = best = rate
    return [*samples, {"case": case.name, "max_rate": best}]


@experiment("Highest rate without loss")
@testbed_option
def command(run: Run, testbed: str) -> Result:
    """The highest event rate that is held without loss.

    A search for the rate at which no event is lost and nine in ten arrive within 10 ms of when
    they were due, so that no queue is merely filling. One case redirects every event; the other
    filters nine in ten first, which NATS cannot do. The source and the sink share the machine's
    cores with the set-up, and on a small machine they are the limit. NATS is spared most of
    that cost, because its senders pack many events into each TCP segment.
    """

    def measure(rig: Rig) -> list[Sample]:
        cases = [REDIRECT] if rig.setup is BRIDGE_NATS else [REDIRECT, _FILTER]
        return [s for c in cases for s in _search(rig, c, *run.pick((0.1, 6), (0.5, 8)))]

    among = setups.usual(testbed) + ([BRIDGE_NATS] if testbed in setups.NAMESPACE_KINDS else [])
    result = compare(run, testbed, measure, among)
    for name, setup in (("stock_broker", STOCK_BROKER), ("bridge_broker", BRIDGE_BROKER)):
        for label, case in (("redirect", REDIRECT), ("filter", _FILTER)):
            ours, theirs = ({"setup": s.name, "case": case.name} for s in (EVS, setup))
            if any(s.get("max_rate") and theirs.items() <= s.items() for s in result.samples):
                quotient = ratio(result.samples, "max_rate", ours, theirs)
                result.summary[f"{label}_rate_ratio_to_{name}"] = quotient
    del result.summary["lost"]  # The search causes it.
    result.figures = [Figure("Highest rate without loss", "max_rate", "events a second")]
    return result
