"""The functions that keep state. A new one is an entry in FUNCTIONS, and one in the engine."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from ryu_app.queries import terms
from ryu_app.queries.code import Type
from ryu_app.queries.terms import Op, Value

# Operands, which come from each row, and then parameters, which are constants.
Argument = Literal["any", "number", "constant", "duration"]


class Function(NamedTuple):
    """`check` and `memory` get the parameters, with durations in milliseconds."""

    name: str  # In the engine.
    usage: str
    arguments: Sequence[Argument] = ()
    defaults: Sequence[float] = ()  # Of the last arguments.
    result: Type | None = None  # None for the type of the first operand.
    aggregate: bool = False  # Its states can be merged, so it works in windows too.
    check: Callable[[Sequence[float]], str | None] = lambda _: None
    # How long a key has to be idle before forgetting it changes nothing, if it ever does.
    memory: Callable[[Sequence[float]], float | None] = lambda _: None
    finish: Callable[[Value], Value] = lambda value: value
    lists: bool = False  # It gives a time window a row for each key that it finds.


def _aggregate(name: str, operand: Argument, result: Type | None = None) -> Function:
    return Function(name, "column", [operand], result=result, aggregate=True)


def _weighted(name: str) -> Function:
    return Function(name, "column, weight", ["number", "number"], result=Type.FLOAT, aggregate=True)


def _deviation(variance: str) -> Function:
    root = _aggregate(variance, "number", Type.FLOAT)
    return root._replace(finish=lambda value: terms.operate(Op.SQRT, Type.FLOAT, value))


def _hysteresis(name: str, result: Type) -> Function:
    return Function(
        name,
        "column, low, high",
        ["number", "constant", "constant"],
        result=result,
        check=lambda bounds: None if bounds[0] < bounds[1] else "low has to be less than high",
    )


def _summary(
    name: str,
    operands: Mapping[str, Argument],
    required: Mapping[str, tuple[float, float]],
    optional: Mapping[str, tuple[float, float, float]],
    result: Type | None = None,
) -> Function:
    """Each parameter has its lowest and highest value, and an optional one then its default."""
    ranges = {**required, **{key: each[:2] for key, each in optional.items()}}

    def check(given: Sequence[float]) -> str | None:
        for value, (key, (low, high)) in zip(given, ranges.items(), strict=True):
            if not low <= value <= high or (isinstance(high, int) and value % 1):
                return f"{key} is {'whole, ' * isinstance(high, int)}from {low:g} to {high:,g}"
        return None

    usage = ", ".join([*operands, *required]) + "".join(f" [, {key}" for key in optional)
    arguments: list[Argument] = ["constant"] * len(ranges)
    return Function(
        name,
        usage + "]" * len(optional),
        [*operands.values(), *arguments],
        [each[2] for each in optional.values()],
        result,
        aggregate=True,
        check=check,
        lists=result is None,
    )


_COUNT_MIN = {"epsilon": (1e-5, 0.1, 1e-4), "delta": (0.001, 0.5, 0.01)}

COUNT_ALL = Function("row_number", "*", result=Type.INT, aggregate=True)

FUNCTIONS = {
    "count": _aggregate("count", "any", Type.INT),
    "sum": _aggregate("sum", "number"),
    "avg": _aggregate("avg", "number", Type.FLOAT),
    "weighted_count": _weighted("weighted_count"),
    "weighted_avg": _weighted("weighted_avg"),
    "min": _aggregate("min", "any"),
    "max": _aggregate("max", "any"),
    "first": _aggregate("first", "any"),
    "last": _aggregate("last", "any"),
    "gauge": Function(
        "gauge", "value, delta", ["number", "number"], result=Type.FLOAT, aggregate=True
    ),
    "stddev": _deviation("var_samp"),
    "stddev_samp": _deviation("var_samp"),
    "stddev_pop": _deviation("var_pop"),
    "var_samp": _aggregate("var_samp", "number", Type.FLOAT),
    "var_pop": _aggregate("var_pop", "number", Type.FLOAT),
    "approx_count_distinct": _summary(
        "distinct", {"column": "any"}, {}, {"error": (0.002, 0.2, 0.01)}, Type.INT
    ),
    "approx_percentile": _summary(
        "percentile",
        {"column": "number"},
        {"fraction": (0.0, 1.0)},
        {"error": (0.0005, 0.2, 0.01)},
        Type.FLOAT,
    ),
    "approx_frequency": _summary(
        "frequency", {"column": "any", "value": "any"}, {}, _COUNT_MIN, Type.INT
    ),
    "top_k": _summary("top_k", {"column": "any"}, {"k": (1, 10_000)}, _COUNT_MIN),
    "top_changes": _summary(
        "top_changes",
        {"column": "any"},
        {"threshold": (0.0, 1.0)},
        {"candidates": (1, 40_000, 1000), "epsilon": (0.005, 0.5, 0.02)},
    ),
    "row_number": Function("row_number", "", result=Type.INT),
    "lag": Function("lag", "column", ["any"]),
    "changed": Function(
        "changed",
        "column [, band [, heartbeat]]",
        ["any", "constant", "duration"],
        defaults=[0, 0],
        result=Type.BOOL,
        check=lambda given: None if given[0] >= 0 else "the band cannot be negative",
        memory=lambda given: given[1] or None,
    ),
    "hysteresis": _hysteresis("hysteresis", Type.BOOL),
    "crossed": _hysteresis("crossed", Type.INT),
    "duplicate": Function(
        "duplicate", "time", ["duration"], result=Type.BOOL, memory=lambda given: given[0]
    ),
    "rate_limit": Function(
        "rate_limit",
        "count, time",
        ["constant", "duration"],
        result=Type.BOOL,
        check=lambda given: None if 1 <= given[0] <= 1e9 else "the count is from 1 to a billion",
        memory=lambda given: given[1],
    ),
}
