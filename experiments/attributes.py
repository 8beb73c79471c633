"""The thesis's 5.4.7: matching attributes."""

import random

from evs_tools.model import Rule
from experiments.framework import Result, Run, experiment
from experiments.rig.cases import Case
from experiments.rig.sweep import latency_sweep, testbed_option


def _event(_: int, rng: random.Random) -> str:
    first, second = (80 if rng.random() < 0.7 else rng.randrange(100) for _ in range(2))
    return f"TEMP,{first},{second}"


@experiment("Matching attributes")
@testbed_option
def command(run: Run, testbed: str) -> Result:
    """Latency when rules match one attribute, either or both.

    Each attribute is 80 in seven events out of ten, and otherwise random. Events with the value
    80 are redirected, and the rest dropped.
    """
    cases = [
        Case("one", (Rule("TEMP", attr1=80),), _event),
        Case("either", (Rule("TEMP", attr1=80), Rule("TEMP", attr2=80)), _event),
        Case("both", (Rule("TEMP", attr1=80, attr2=80),), _event),
    ]
    return latency_sweep(run, testbed, cases)
