"""The thesis's 5.4.9 and 5.4.11: accuracy against the event rate."""

from experiments.framework import Figure, Result, Run, Sample, experiment
from experiments.rig.cases import gated
from experiments.rig.setups import Rig
from experiments.rig.sweep import compare, testbed_option

_CASES = [gated("set_max:50"), gated("mov_max:20", stateful=True)]


@experiment("Accuracy against the event rate")
@testbed_option
def command(run: Run, testbed: str) -> Result:
    """Wrong verdicts and loss, from a trickle to overload.

    About half the events should pass a comparison, or a moving maximum. All caches are on, with
    their default settings. The highest rate is more than the source can send, so it sends back
    to back.

    An event that a full queue drops is lost, and has had no verdict. A wrong verdict is an event
    that arrives although the rule rejects it, arrives twice, or is filtered beyond those that the
    rule rejects.
    """

    def measure(rig: Rig) -> list[Sample]:
        samples = []
        for case in _CASES:
            for factor in run.pick([0.1, 5, 50, 2500], [0.025, 0.5, 5, 25, 50, 100, 250, 2500]):
                rate = max(int(rig.testbed.rate * factor), 10)
                most = run.pick(15, 250) * rig.testbed.rate
                seconds = min(run.pick(0.1, 2), most / rate)
                trial = rig.trial(case, seconds, rate, run.pick(100, 1000))
                trial["lost_percent"] = 100 * trial["lost"] / trial["sent"]
                samples.append({"case": case.name, **trial})
        return samples

    result = compare(run, testbed, measure)
    result.figures = [
        Figure(
            f"{title} under {case.name}",
            key,
            unit,
            x="rate",
            where={"case": case.name},
            x_label="events a second asked of the source",
        )
        for case in _CASES
        for title, key, unit in (
            ("Wrong verdicts", "wrong", "events"),
            ("Loss", "lost_percent", "%"),
        )
    ]
    return result
