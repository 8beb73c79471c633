"""The thesis's 5.4.10: stateful gates."""

from experiments.framework import Result, Run, experiment
from experiments.rig.cases import gated
from experiments.rig.sweep import latency_sweep, testbed_option


@experiment("Stateful gates")
@testbed_option
def command(run: Run, testbed: str) -> Result:
    """Latency under a moving maximum and a window maximum.

    The values climb with noise, so that about half set a new maximum. Every verdict is checked
    in the same run that is timed.
    """
    gates = ("mov_max:20", "set_win:100,win_max:5")
    return latency_sweep(run, testbed, [gated(gate, stateful=True) for gate in gates])
