"""Workloads."""

import functools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from evs_tools import model


@dataclass(frozen=True)
class Case:
    """Rules, and a stream of events for them. Events that no rule passes are discarded."""

    name: str | int
    rules: tuple[model.Rule, ...]
    # Returns event number i as "type,attr1,attr2". It is called in order, with one generator.
    event: Callable[[int, random.Random], str]
    group: str = ""  # Tells apart the figures of one experiment.
    warm_up: int = 20  # Events that fill the caches, and are judged but not timed.
    stateful: bool = False

    def stream(self, count: int) -> tuple[Sequence[str], Sequence[bool]]:
        """Returns the first `count` events, and whether each should be delivered."""
        rows, expected = _generate(self, 1 << count.bit_length())
        return rows[:count], expected[:count]


@functools.lru_cache(maxsize=32)
def _generate(case: Case, count: int) -> tuple[list[str], list[bool]]:
    rng = random.Random(1)
    rows = [case.event(i, rng) for i in range(count)]
    return rows, model.verdicts(case.rules, rows)


def readings(*types: str) -> Callable[[int, random.Random], str]:
    """Events of `types` in turn, with random attributes from 0 to 99."""
    return lambda i, rng: f"{types[i % len(types)]},{rng.randrange(100)},{rng.randrange(100)}"


def rising(i: int, rng: random.Random) -> str:
    """A noisy ramp, of which about half sets a new maximum."""
    return f"TEMP,{i + rng.randrange(8)},0"


def gated(gate: str, stateful: bool = False) -> Case:
    """TEMP events under one gate, of which about half pass."""
    rules = (model.Rule("TEMP", gates=(gate,)),)
    return Case(gate, rules, rising if stateful else readings("TEMP"), stateful=stateful)


REDIRECT = Case("redirect", (model.Rule("TEST"),), readings("TEST"))
