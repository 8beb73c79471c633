"""Compiles INSERT ... MONITOR, which watches a threshold over all switches."""

from collections.abc import Mapping

from ryu_app.network.spans import Threshold
from ryu_app.queries import code, settings, statements, terms
from ryu_app.queries.code import Added, Type
from ryu_app.queries.declarations import Source, Stream
from ryu_app.queries.errors import mistake
from ryu_app.queries.formats import Output, Role
from ryu_app.queries.stages import Events, Stage
from ryu_app.queries.statements import Action, Part, Statement
from ryu_app.queries.syntax import Node, look_up

_IS_VARIANCE = {"avg": False, "var_pop": True}
_SETTINGS = {
    "max_keys": settings.whole(1, 65536, default=4096),
    "expire": settings.duration(default=300_000),
}
_COLUMNS = {
    "value": (Type.FLOAT, Role.VALUE),
    "above": (Type.BOOL, Role.VALUE),
    "sites": (Type.INT, Role.VALUE),
    "partial": (Type.BOOL, Role.PARTIAL),
    "time": (Type.FLOAT, Role.VALUE),
}


def compile_monitor(
    node: Node, sources: Mapping[str, Source], declared: Mapping[str, Stream]
) -> Statement:
    _, names, function, operand, limit, step, partition, options = node.parts
    variance = look_up(function, _IS_VARIANCE, "function to monitor", "use avg or var_pop")
    level = limit.parts[0]
    if limit.kind != "constant" or type(level) not in (int, float) or not abs(level) < 1e100:
        raise mistake(limit.at, "a threshold is a plain number, below 1e100 in size")
    if variance and level <= 0:
        raise mistake(limit.at, "a threshold for a variance is above 0")

    stage = Stage(Events(statements.source_named(step.parts[0], sources), step.parts[1]))
    stage.keys = stage.events.keys(partition.parts[1].parts if partition else ())
    chosen = settings.read(options.parts[1:] if options else (), _SETTINGS)
    outputs = [
        Output("function", terms.literal(function.text.lower()), Role.KEY, node.at),
        Output("threshold", terms.literal(float(level)), Role.KEY, node.at),
    ]
    for number, (name, (kind, role)) in enumerate(_COLUMNS.items(), len(stage.keys)):
        outputs.append(Output(name, terms.column(Added(number), kind), role, node.at))

    streams = statements.streams_named(names, declared)
    body = (
        code.uint(True) + code.text("monitor") + code.uint(variance) + code.double(level),
        *stage.events.number(operand).code,
        *stage.grouping(chosen["max_keys"], chosen["expire"]),
        *terms.TRUE.code,
        *statements.routes(streams, stage, outputs),
    )
    part = Part(stage.events.source, stage.events.predicate(step.parts[2]), body)
    statement = Statement(node.at, Action.INSERT, "monitor", [part], list(streams), derives=True)
    statement.spans, statement.ordered = Threshold(variance, float(level)), bool(stage.keys)
    for stream, at in streams.items():
        statements.check_stream(stream, statement, at)
    return statement
