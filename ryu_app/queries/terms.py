"""Compiled expressions and predicates, and the engine's operators that make them."""

import math
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from ryu_app.queries import code
from ryu_app.queries.code import Added, Builtin, Code, Constant, Field, Type

Op = IntEnum(
    "Op",
    "COLUMN CONSTANT NOTHING NOW RANDOM ABS FLOOR CEIL ROUND SQRT LN LENGTH HASH "
    "ADD SUBTRACT MULTIPLY DIVIDE MODULO COALESCE CASE",
    start=0,
)
Test = IntEnum("Test", "ALL ANY RANGE COMPARE IS_NULL EQUALS IN LIKE MATCHES", start=0)


class Value(NamedTuple):
    type: Type
    code: Code
    constant: Constant | None = None
    untyped: bool = False  # It is the literal NULL, which can be of any type.


class Predicate(NamedTuple):
    """Selects the rows for which SQL would say TRUE.

    The members after `code` say what it is, where that lets statements be indexed."""

    code: Code
    terms: tuple["Predicate", ...] = ()  # It is the conjunction of these.
    subject: Value | None = None
    bounds: tuple[float, float] | None = None  # Of the subject, both included.
    equals: str | None = None  # The subject's text.


TRUE = Predicate((bytes([Test.ALL, 0]),))
FALSE = Predicate((bytes([Test.ANY, 0]),))


def operate(op: Op, type: Type, *operands: Value | Predicate) -> Value:
    return Value(type, (bytes([op, type]), *(part for each in operands for part in each.code)))


def column(symbol: Field | Builtin | Added, type: Type) -> Value:
    return Value(type, (bytes([Op.COLUMN, type]), symbol))


def null(type: Type) -> Value:
    return operate(Op.NOTHING, type)._replace(untyped=True)


def literal(value: Constant | None) -> Value:
    if value is None:
        return null(Type.FLOAT)
    kind = {bool: Type.BOOL, int: Type.INT, float: Type.FLOAT, str: Type.TEXT}[type(value)]
    return Value(kind, (bytes([Op.CONSTANT, kind]) + code.constant(value),), value)


def within(subject: Value, low: float, high: float) -> Predicate:
    if low > high:
        return FALSE
    parts = (bytes([Test.RANGE]), *subject.code, code.double(low) + code.double(high))
    return Predicate(parts, subject=subject, bounds=(low, high))


def compare(a: Value, b: Value, outcomes: int) -> Predicate:
    """`outcomes` has 1 for less, 2 for equal and 4 for greater."""
    if a.constant is not None and b.constant is None:
        return compare(b, a, outcomes & 2 | outcomes >> 2 | (outcomes & 1) << 2)
    if isinstance(b.constant, str) and outcomes in (2, 5):
        equality = check(Test.EQUALS, a, outcomes == 5, code.text(b.constant))
        return equality._replace(subject=a, equals=b.constant) if outcomes == 2 else equality
    if isinstance(b.constant, int | float) and abs(b.constant) < 2**53 - 1 and outcomes != 5:
        bound = float(b.constant)
        low = bound if outcomes & 2 else math.nextafter(bound, math.inf)
        high = bound if outcomes & 2 else math.nextafter(bound, -math.inf)
        return within(a, -math.inf if outcomes & 1 else low, math.inf if outcomes & 4 else high)
    return Predicate((bytes([Test.COMPARE, outcomes]), *a.code, *b.code))


def check(test: Test, subject: Value, negated: bool, operand: bytes = b"") -> Predicate:
    return Predicate((bytes([test, negated]), *subject.code, operand))


def conjuncts(predicate: Predicate) -> tuple[Predicate, ...]:
    return () if predicate == TRUE else predicate.terms or (predicate,)


def is_repeatable(value: Value) -> bool:
    return bytes([Op.RANDOM, Type.FLOAT]) not in value.code


def all_of(predicates: Iterable[Predicate]) -> Predicate:
    """Ranges of one value become one range."""
    terms: dict[object, Predicate] = {}
    for term in (term for each in predicates for term in conjuncts(each)):
        if not (term.bounds and term.subject and is_repeatable(term.subject)):
            terms[len(terms)] = term
        elif (other := terms.setdefault(term.subject.code, term)).bounds:
            lows, highs = zip(term.bounds, other.bounds, strict=True)
            terms[term.subject.code] = within(term.subject, max(lows), min(highs))
    kept = tuple(terms.values())
    if len(kept) < 2:
        return kept[0] if kept else TRUE
    return Predicate((bytes([Test.ALL]), *code.listed([term.code for term in kept])), kept)


def any_of(predicates: Iterable[Predicate]) -> Predicate:
    terms = list(predicates)
    if len(terms) == 1:
        return terms[0]
    return Predicate((bytes([Test.ANY]), *code.listed([term.code for term in terms])))
