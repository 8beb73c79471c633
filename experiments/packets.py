"""The thesis's table 5.2: the packets on each interface."""

from experiments.framework import Figure, Result, Run, Sample, experiment, select
from experiments.rig.cases import REDIRECT
from experiments.rig.setups import EVS, Rig
from experiments.rig.sweep import compare, testbed_option


@experiment("Packets on each interface")
@testbed_option
def command(run: Run, testbed: str) -> Result:
    """The packets that each host sends and receives while events are redirected.

    The counts are those of the hosts' own interfaces, so they include any ARP, and on a round
    trip the echoes.
    """

    def measure(rig: Rig) -> list[Sample]:
        rate = rig.testbed.rate * 5
        hosts = [rig.testbed.source, rig.testbed.broker, rig.testbed.sink]
        before = [host.packets() for host in hosts]
        samples = [rig.trial(REDIRECT, run.pick(0.2, 10), rate)]
        for host, counts in zip(hosts, before, strict=True):
            for way, old, new in zip(("received", "sent"), counts, host.packets(), strict=True):
                samples.append({"case": f"{host.role.name} {way}", "packets": new - old})
        return samples

    result = compare(run, testbed, measure, rounds=1)
    at_broker = select(result.samples, setup=EVS.name, case="broker received")
    result.summary["packets_to_broker_under_evs"] = max(s["packets"] for s in at_broker)
    result.figures = [Figure("Packets on the hosts' interfaces", "packets", "packets")]
    return result
