"""The thesis's 5.4.8: comparisons."""

from experiments.framework import Result, Run, experiment
from experiments.rig.cases import gated
from experiments.rig.sweep import latency_sweep, testbed_option


@experiment("Comparisons")
@testbed_option
def command(run: Run, testbed: str) -> Result:
    """Latency under set_max, set_min and attr_cmp.

    The attributes are random and about half the events pass, so every verdict is checked in the
    same run that is timed.
    """
    gates = ("set_max:50", "set_min:50", "attr_cmp:1")
    return latency_sweep(run, testbed, [gated(gate) for gate in gates])
