"""Sorts statements into layers, so that an event meets only those whose WHERE it can pass."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import xxhash

from ryu_app.queries import terms
from ryu_app.queries.code import Type
from ryu_app.queries.terms import Op, Predicate, Value

# Fewer statements than this are quicker to try one by one.
MIN_LAYER = 5


class Entry(NamedTuple):
    low: float
    high: float
    number: int  # The statement's.
    rest: Predicate  # What is left of its WHERE.


class Layer(NamedTuple):
    """Statements that need `subject` to be in ranges which do not overlap, in rising order."""

    subject: Value
    entries: list[Entry]


def _choices(where: Predicate) -> Iterator[tuple[Value, float, float, Predicate | None]]:
    """Yields each range that `where` implies, and the term that it makes needless, if any."""
    for term in terms.conjuncts(where):
        if term.subject and terms.is_repeatable(term.subject):
            if term.bounds:
                yield term.subject, *term.bounds, term
            elif term.equals is not None:
                point = xxhash.xxh3_64_intdigest(term.equals.encode()) >> 12
                yield terms.operate(Op.HASH, Type.INT, term.subject), point, point, None


def _stack(entries: list[Entry]) -> list[list[Entry]]:
    """Returns as few layers as can hold `entries`."""
    layers: list[list[Entry]] = []
    ends: list[tuple[float, int]] = []
    for entry in sorted(entries, key=lambda entry: entry[:3]):
        if ends and ends[0][0] < entry.low:
            number = heapq.heappop(ends)[1]
        else:
            number = len(layers)
            layers.append([])
        layers[number].append(entry)
        heapq.heappush(ends, (entry.high, number))
    return layers


def arrange(wheres: Sequence[Predicate]) -> tuple[list[int], list[Layer]]:
    """Returns the numbers of the statements that have to be tried, and layers of the others."""
    choices = [list(_choices(where)) for where in wheres]
    variety = Counter(subject for subject, *_ in {c[:3] for each in choices for c in each})
    by_subject = defaultdict(list)
    for number, (where, own) in enumerate(zip(wheres, choices, strict=True)):
        if own:
            subject, low, high, needless = max(own, key=lambda choice: variety[choice[0]])
            rest = terms.all_of(term for term in terms.conjuncts(where) if term is not needless)
            by_subject[subject].append(Entry(low, high, number, rest))

    layers = [
        Layer(subject, stacked)
        for subject, entries in by_subject.items()
        for stacked in _stack(entries)
        if len(stacked) >= MIN_LAYER
    ]
    indexed = {entry.number for layer in layers for entry in layer.entries}
    return [number for number in range(len(wheres)) if number not in indexed], layers
