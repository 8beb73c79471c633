"""The thesis's 5.4.3 and 5.5: redirecting one type of event."""

from dataclasses import replace

import click

from experiments.framework import Figure, Result, Run, estimate, experiment, ratio, select
from experiments.rig import setups
from experiments.rig.cases import REDIRECT
from experiments.rig.setups import BRIDGE_BROKER, BRIDGE_NATS, EVS, STOCK_BROKER
from experiments.rig.sweep import sweep, testbed_option

_SLEEPING = replace(EVS, name="EVS, idle sleep", idle_sleep=True)
_STOCK_SLEEPING = replace(STOCK_BROKER, name="Stock OVS + broker, idle sleep", idle_sleep=True)
_ONE_CORE = replace(BRIDGE_BROKER, name="Linux bridge + broker, one core", one_core=True)
_BASELINES = {
    "bridge_broker": BRIDGE_BROKER,
    "stock_broker": STOCK_BROKER,
    "one_core_bridge_broker": _ONE_CORE,
    "bridge_nats": BRIDGE_NATS,
}


@experiment("Redirecting events")
@testbed_option
@click.option(
    "--realtime/--no-realtime",
    default=True,
    help="Whether the hosts' processes have real-time priority.  [default: they do]",
)
def command(run: Run, testbed: str, realtime: bool) -> Result:
    """Latency and CPU use when one type of event is redirected.

    The source sends events to the broker's address at a steady rate. EVS redirects them to the
    sink; in the other set-ups the broker receives and resends them. Latency runs from when an
    event was due to be sent until the sink's process has it. In every set-up the hosts'
    processes have real-time priority, except in guests or with --no-realtime; without it, the
    99th percentile measures whatever else the machine is doing.

    CPU use is that of the switch's and the broker's processes, where 100% is one core. A Linux
    bridge works in the time of whichever process sends, which is not counted. "Idle sleep" lets
    the polling thread sleep between events. "One core" confines all three hosts to one core,
    where none waits for a sleeping core to wake.
    """
    among = setups.usual(testbed)
    if testbed in setups.NAMESPACE_KINDS:
        among += [_ONE_CORE, BRIDGE_NATS]
    if testbed not in setups.UNPOLLED_KINDS:
        among += [_SLEEPING, _STOCK_SLEEPING]
    result = sweep(run, testbed, [REDIRECT], among, seconds=0.75, rounds=5, realtime=realtime)

    samples, ours = result.samples, {"setup": EVS.name}
    for percentile in ("p50", "p99"):
        key = f"{percentile}_us"
        result.summary[key] = estimate(s[key] for s in select(samples, **ours))
        for name, setup in _BASELINES.items():
            if setup in among:
                quotient = ratio(samples, key, ours, {"setup": setup.name})
                result.summary[f"{percentile}_ratio_to_{name}"] = quotient
    result.figures = [
        Figure(title, key, unit, x="setup", series="case")
        for title, key, unit in (
            ("Median latency", "p50_us", "µs"),
            ("99th percentile of latency", "p99_us", "µs"),
            ("CPU use of the switch and the broker", "cpu_percent", "% of a core"),
        )
    ]
    return result
