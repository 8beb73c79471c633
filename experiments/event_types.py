"""The thesis's 5.4.4 and 5.4.5: the length and number of event types."""

from evs_tools.model import Rule
from experiments.framework import Figure, Result, Run, experiment
from experiments.rig.cases import Case, readings
from experiments.rig.sweep import latency_sweep, testbed_option


def _case(group: str, x: int, types: list[str]) -> Case:
    return Case(x, tuple(map(Rule, types)), readings(*types), group, warm_up=max(len(types), 20))


@experiment("Length and number of event types")
@testbed_option
def command(run: Run, testbed: str) -> Result:
    """Latency against the length and the number of event types.

    Every type has a rule that redirects it, and the events take the types in turn. The first
    event of each type, which sets up a datapath flow, is judged but not timed.
    """
    lengths = run.pick([1, 9, 255], [1, 3, 5, 7, 9, 31, 32, 255])
    numbers = run.pick([1, 10, 100, 500], [1, 10, 100, 1000, 10000])
    cases = [_case("length", n, ["T" * n]) for n in lengths]
    cases += [_case("number", n, [f"TYPE{i}" for i in range(n)]) for n in numbers]
    figures = [
        Figure(
            f"Median latency by the {group} of types",
            "p50_us",
            "µs",
            where={"group": group},
            x_label=label,
            line=True,
            log_x=True,
        )
        for group, label in (("length", "bytes in the type"), ("number", "types and rules"))
    ]
    return latency_sweep(run, testbed, cases, *figures)
