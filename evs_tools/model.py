"""Event rules, and what they should select: an oracle that shares no code with the engine."""

import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from evs_tools.errors import EvsError

Number = int | float
Gate = Callable[[Number, Number], bool]

NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class Rule:
    """Sends the matching events that pass `gates` to the sink."""

    type: str
    attr1: int | None = None
    attr2: int | None = None
    gates: tuple[str, ...] = ()  # As ovs-ofctl writes them, such as "set_win:9,win_max:20".

    @property
    def match(self) -> dict[str, str | int]:
        fields = {"e_type": self.type, "e_attr1": self.attr1, "e_attr2": self.attr2}
        return {name: value for name, value in fields.items() if value is not None}


def value(text: str) -> Number:
    """Returns an attribute's value. An absent one is NaN, which passes no comparison."""
    if not NUMBER.fullmatch(text):
        return math.nan
    if 2**53 <= abs(nearest := float(text)) <= 2**63:
        exact = Decimal(text)
        if exact == int(exact) and -(2**63) <= exact < 2**63:
            return int(exact)
    return nearest


def verdicts(rules: Sequence[Rule], rows: Iterable[str]) -> list[bool]:
    """Returns whether each "type,attr1,attr2" passes the first rule that it matches."""
    by_type = defaultdict(list)
    for rule in rules:
        by_type[rule.type].append((rule, [gate(text) for text in rule.gates]))

    def passes(row: str) -> bool:
        name, *attributes = row.split(",")
        a, b = map(value, attributes)
        for rule, gates in by_type.get(name, ()):
            if rule.attr1 in (None, a) and rule.attr2 in (None, b):
                return all(judge(a, b) for judge in gates)
        return False

    return [passes(row) for row in rows]


def gate(text: str) -> Gate:
    """Returns a fresh gate for events of one type."""
    words = re.split("[:,]", text)
    operands = [value(word) for word in words[1::2]]
    if all(map(math.isfinite, operands)):
        match words[::2], operands:
            case ["set_max"], [limit]:
                return lambda a, _: a <= limit
            case ["set_min"], [limit]:
                return lambda a, _: a >= limit
            case ["attr_cmp"], [0 | 1 | 2 as mode]:
                return (operator.eq, operator.gt, operator.lt)[int(mode)]
            case ["mov_max"], [threshold]:
                return _rising(threshold, math.inf)
            case ["set_win", "win_max"], [window, threshold] if window >= 0 and window % 1 == 0:
                return _rising(threshold, window)
    raise EvsError(
        f"{text!r} is not a gate; use set_max:V, set_min:V, attr_cmp:0|1|2, mov_max:V "
        "or set_win:N,win_max:V"
    )


def _rising(threshold: Number, window: Number) -> Gate:
    def judge(a: Number, _: Number) -> bool:
        nonlocal threshold, window
        passed = a >= threshold
        if passed and window > 0:
            threshold = a
        window -= 1
        return passed

    return judge
