"""The thesis's 5.4.6: the share of events that is filtered."""

from evs_tools.model import Rule
from experiments.framework import Figure, Result, Run, experiment
from experiments.rig.cases import Case, readings
from experiments.rig.sweep import latency_sweep, testbed_option


@experiment("Share of events filtered")
@testbed_option
def command(run: Run, testbed: str) -> Result:
    """Latency against the share of event types that is filtered.

    The source sends 100 types in turn. Rules redirect some, and the rest are dropped. With all
    of them dropped there is no latency, and the check is that nothing arrives.
    """
    types = [f"TYPE{i * 37 % 100}" for i in range(100)]
    cases = [
        Case(share, tuple(Rule(f"TYPE{i}") for i in range(share, 100)), readings(*types), "", 100)
        for share in run.pick([0, 50, 90, 100], list(range(0, 101, 10)))
    ]
    figure = Figure("Median latency", "p50_us", "µs", x_label="% filtered", line=True)
    return latency_sweep(run, testbed, cases, figure)
