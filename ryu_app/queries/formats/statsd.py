"""StatsD, and the meaning of its kinds in aggregates."""

from collections.abc import Mapping, Sequence

from ryu_app.errors import show
from ryu_app.queries import terms
from ryu_app.queries.code import Field, Type
from ryu_app.queries.errors import mistake
from ryu_app.queries.formats.base import Format, Output, Role, Settings, lines, take, take_type
from ryu_app.queries.settings import choice
from ryu_app.queries.terms import Value

KINDS = ("c", "g", "ms", "h", "d", "s")
_ADDITIVE = ("sum", "count", "row_number", "weighted_count")

_FIELDS = [
    Field(128, "value", Type.FLOAT),
    Field(129, "kind", Type.TEXT),
    Field(130, "rate", Type.FLOAT),
    Field(131, "delta", Type.FLOAT),
    Field(132, "member", Type.TEXT),
    Field(133, "tags", Type.TEXT),
]
_SCALED = terms.column(Field(134, "", Type.FLOAT), Type.FLOAT)


def _rewrite(
    name: str, operands: list[Value], columns: Mapping[str, Value]
) -> tuple[str, list[Value]]:
    """Sums, counts and means make up for sampling, and a gauge's last value follows its changes."""
    one = terms.literal(1.0)
    if name in ("count", "avg") and operands in ([], [columns["value"]]):
        weight = terms.operate(terms.Op.DIVIDE, Type.FLOAT, one, columns["rate"])
        return f"weighted_{name}", [*(operands or [one]), weight]
    if operands == [columns["value"]] and name == "sum":
        return name, [_SCALED]
    if operands == [columns["value"]] and name == "last":
        return "gauge", [columns["value"], columns["delta"]]
    return name, operands


def _kind_of(value: Output) -> str:
    if value.value.type is Type.TEXT:
        return "s"
    return "c" if value.function in _ADDITIVE else "g"


def _arrange(stream: str, settings: Settings, outputs: Sequence[Output]) -> Sequence[Output]:
    """The engine takes five fixed outputs, and then tags and values by their roles."""
    at = outputs[0].at
    rest = [each for each in outputs if each.role in (Role.VALUE, Role.KEY)]
    name = take_type(rest, stream)
    kind = take(rest, "kind", terms.null(Type.TEXT))
    rate = take(rest, "rate", terms.null(Type.FLOAT))
    tags = take(rest, "tags", terms.null(Type.TEXT))
    delta = take(rest, "delta", terms.null(Type.FLOAT))

    def is_value(each: Output) -> bool:
        is_number = each.role is Role.VALUE and each.value.type in (Type.FLOAT, Type.INT)
        return is_number or each.name in ("value", "member")

    values = [each for each in rest if is_value(each)]
    kinds = {*map(_kind_of, values), *([] if delta.value.untyped else ["g"])}
    if not kinds:
        raise mistake(at, "a StatsD event needs a value; select a number AS value")
    if kind.value.untyped:
        if len(kinds) > 1:
            fix = "use a statement for each, or select one, as in 'g' AS kind"
            raise mistake(at, f"these values are of different kinds; {fix}")
        kind = kind._replace(value=terms.literal(kinds.pop()))
    elif kind.value.constant not in (None, *KINDS):
        raise mistake(kind.at, f"{show(kind.value.constant)} is no kind; use {', '.join(KINDS)}")

    for each in values:
        if each.value.type is Type.BOOL:
            raise mistake(each.at, "StatsD has no booleans; select 1 or 0 with CASE")
        loses_changes = delta.value.untyped and settings["signed_gauges"] == "change"
        if (each.function, each.name) == ("gauge", "value") and loses_changes:
            fix = "select sum(delta) AS delta too"
            raise mistake(
                each.at, f"a gauge that only had changes, such as +1, would be lost; {fix}"
            )
        if each.function in ("sum", "weighted_count") and not rate.value.untyped:
            raise mistake(rate.at, "sums and counts make up for sampling already; remove rate")

    return [
        *(name, kind, rate, tags, delta),
        *(each._replace(role=Role.KEY) for each in rest if not is_value(each)),
        *(
            each._replace(
                role=Role.VALUE, name="" if each.name in ("value", "member") else each.name
            )
            for each in values
        ),
    ]


FORMAT = Format(
    "statsd",
    arrange=_arrange,
    fields=_FIELDS,
    settings={"signed_gauges": choice("change", "value")},
    options=lambda settings: bytes([settings["signed_gauges"] == "value"]),
    events=lines(),
    rewrite=_rewrite,
    packs=True,
)
