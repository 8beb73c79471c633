"""Compiles DROP, UPDATE and INSERT."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from ryu_app.errors import show
from ryu_app.network.spans import Merge, Threshold
from ryu_app.queries import code, settings, terms
from ryu_app.queries.code import Added, Code, Target
from ryu_app.queries.declarations import Source, Stream
from ryu_app.queries.errors import Place, mistake
from ryu_app.queries.expressions import Scope, arguments_of
from ryu_app.queries.formats import FORMATS, Format, Output
from ryu_app.queries.stages import BOUNDS, MAX_KEYS, Events, Over, Pair, Stage, Window
from ryu_app.queries.syntax import Node, Word, look_up, place_of
from ryu_app.queries.terms import Predicate, Value

MAX_OUTPUTS = 60
MAX_STREAMS = 1024
MAX_ROUTED = 1_000_000  # Parts of the code for all of a statement's streams.

_UNSET = 2**32 - 1
_UPDATES = {"queue": settings.whole(0, _UNSET - 1), "dscp": settings.whole(0, 63)}


class Action(IntEnum):
    DROP = 0
    INSERT = 1
    UPDATE = 2


class Part(NamedTuple):
    """What one source runs of a statement. Only a sequence can have two."""

    source: Source
    where: Predicate
    code: Code  # From the stage on.


@dataclass
class Statement:
    at: Place
    action: Action
    operator: str
    parts: list[Part]
    streams: Sequence[Stream] = ()
    derives: bool = False
    consumes: bool = False
    pattern_sets: set[str] = field(default_factory=set)
    spans: Merge | Threshold | None = None  # What the controller does for it, over all switches.
    ordered: bool = False  # It holds only for keys that enter at one switch.
    expects: bool = False  # It has keys that no event has brought.
    name: str = ""  # Stays the same for as long as its meaning does.


class _Results(Scope):
    """What a stream's PARTITION BY sees of a derived event."""

    def __init__(self, outputs: Sequence[Output]) -> None:
        super().__init__()
        self._values = {output.name: output.value for output in outputs}

    def column(self, reference: Node) -> Value:
        return look_up(reference.parts[-1], self._values, "selected name")


def source_named(name: Node, sources: Mapping[str, Source]) -> Source:
    return look_up(name, sources, "source", "declare it with CREATE SOURCE")


def streams_named(names: Node, declared: Mapping[str, Stream]) -> dict[Stream, Place]:
    fix = "declare it with CREATE STREAM"
    streams = {look_up(name, declared, "stream", fix): name.at for name in names.parts}
    if len(streams) > MAX_STREAMS:
        raise mistake(names.at, f"a statement sends to at most {MAX_STREAMS:,} streams")
    return streams


def _body(stage: Stage, stage_code: Code | None, filter: Predicate, action: Code) -> Code:
    if not stage_code:
        return (code.uint(False), *action)
    n_added = len(stage.keys) + len(stage.calls) + stage.n_last_columns
    return tuple(
        Added(n_added + part.number) if isinstance(part, Added) and part.number < 0 else part
        for part in (code.uint(True), *stage_code, *filter.code, *action)
    )


def _chosen(stage: Stage, clauses: Sequence[Node | None]) -> dict[str, Any]:
    given = [setting for clause in clauses if clause for setting in clause.parts[1:]]
    return settings.read(given, stage.settings())


def _in_place(
    node: Node, source: Source, action: Action, operands: Code, clauses: Sequence[Node | None]
) -> Statement:
    where, qualify, options = clauses
    stage = Over(Events(source))
    selects, qualifies = stage.events.predicate(where), stage.predicate(qualify)
    stage_code = stage.encode(_chosen(stage, [options]))
    selects = selects if stage_code else terms.all_of([selects, qualifies])
    body = _body(stage, stage_code, qualifies, operands)
    parts = [Part(source, selects, body)]
    return Statement(node.at, action, stage.describe(), parts, ordered=bool(stage_code))


def compile_drop(node: Node, sources: Mapping[str, Source]) -> Statement:
    return _in_place(node, source_named(node.parts[1], sources), Action.DROP, (), node.parts[2:])


def compile_update(node: Node, sources: Mapping[str, Source]) -> Statement:
    chosen = settings.read(node.parts[2].parts, _UPDATES).values()
    operands = tuple(code.uint(_UNSET if value is None else value) for value in chosen)
    return _in_place(
        node, source_named(node.parts[1], sources), Action.UPDATE, operands, node.parts[3:]
    )


def _default_name(node: Node) -> str | None:
    if node.kind == "reference":
        return str(node.parts[-1].text)
    if node.kind == "call" and all(each.kind == "reference" for each in arguments_of(node)):
        inside = ", ".join(each.parts[-1].text for each in arguments_of(node))
        return f"{node.parts[0].text}({inside or ('*' if node.parts[1] else '')})"
    return None


def _outputs(selected: Node, stage: Stage) -> list[Output]:
    named: dict[str, tuple[Value, Place]] = {}
    for item in selected.parts:
        expression, alias = item.parts
        value = stage.value(expression)
        name = alias.text if alias else _default_name(expression)
        if not name:
            raise mistake(item.at, "this value has no name; add AS and one")
        if name in named:
            raise mistake(item.at, f"{show(name)} is selected twice; rename one with AS")
        if len(named) == MAX_OUTPUTS:
            raise mistake(item.at, f"an event has at most {MAX_OUTPUTS} values")
        named[name] = value, item.at
    stage.aliases = {name: value for name, (value, _) in named.items()}

    for name in BOUNDS if isinstance(stage, Window) else ():
        assert isinstance(stage, Window)
        value, at = named.setdefault(name, (stage.bound(name), selected.at))
        if value != stage.bound(name):
            raise mistake(at, f"each result of a window has {show(name)} already; use another name")
    return [
        Output(name, value, stage.role(value), at, stage.aggregate(value))
        for name, (value, at) in named.items()
    ]


def derived_format(stream: Stream) -> Format:
    return stream.format or FORMATS["JSON"]


def _projection(stream: Stream, outputs: Sequence[Output], at: Place) -> Code:
    format = derived_format(stream)
    if not format.arrange:
        fix = "use SELECT *, or give the stream another FORMAT"
        raise mistake(at, f"the switch cannot write events as {format.name.upper()}; {fix}")
    written = [
        (code.text(output.name) + code.uint(output.role), *output.value.code)
        for output in format.arrange(stream.name, stream.settings, outputs)
    ]
    return (code.uint(True) + format.encode(stream.settings), *code.listed(written))


def _targets(stream: Stream) -> Code:
    return code.listed([(Target(str(address)),) for address in stream.addresses])


def route(stream: Stream, stage: Stage, outputs: Sequence[Output] | None, at: Place) -> Code:
    nodes = stream.partition.parts[1].parts if stream.partition else ()
    if outputs is None:
        keys = Events(stage.events.source).keys(nodes)
    elif len(keys := [_Results(outputs).value(node) for node in nodes]) > MAX_KEYS:
        raise mistake(nodes[MAX_KEYS].at, f"a key has at most {MAX_KEYS} parts")
    projection = (code.uint(False),) if outputs is None else _projection(stream, outputs, at)
    return (*projection, *_targets(stream), *code.listed([key.code for key in keys]))


def routes(streams: Mapping[Stream, Place], stage: Stage, outputs: Sequence[Output] | None) -> Code:
    listed, size = [], 0
    for stream, at in streams.items():
        listed.append(route(stream, stage, outputs, at))
        if (size := size + len(listed[-1])) > MAX_ROUTED:
            raise mistake(at, "this statement is too large; simplify it, or split it")
    return code.listed(listed)


def check_stream(stream: Stream, statement: Statement, at: Place) -> None:
    for source in (part.source for part in statement.parts):
        if source.address in stream.addresses and not statement.consumes:
            raise mistake(
                at,
                f"{stream.name} is at the address of {source.name}, so its events would count "
                "twice; add CONSUME, or send them elsewhere",
            )
    source = statement.parts[0].source
    if not statement.derives and {a.ip.version for a in stream.addresses} != {
        source.address.ip.version
    }:
        raise mistake(
            at,
            f"SELECT * keeps the sender's IPv{source.address.ip.version} address, which cannot "
            f"reach {stream.name}; select columns, or use the same IP version",
        )


def _stage(step: Node, rest: Sequence[Node | None], sources: Mapping[str, Source]) -> Stage:
    events = Events(source_named(step.parts[0], sources), step.parts[1])
    if not rest[0]:
        return Over(events)
    if rest[0].kind == "group":
        if rest[1]:
            raise mistake(rest[1].at, "a window's results are selected by HAVING; use that")
        return Window(events, rest[0])
    second = rest[0].parts[1]
    return Pair(events, Events(source_named(second.parts[0], sources), second.parts[1]), rest[0])


def compile_insert(
    node: Node, sources: Mapping[str, Source], declared: Mapping[str, Stream]
) -> Statement:
    _, names, selected, step, *rest = node.parts
    consume = [part for part in rest if isinstance(part, Word)]
    options = [part for part in rest if isinstance(part, Node) and part.kind == "options"]
    across = [part for part in rest if isinstance(part, Node) and part.kind == "across"]
    streams = streams_named(names, declared)

    stage = _stage(step, rest, sources)
    where = (stage.first if isinstance(stage, Pair) else stage.events).predicate(step.parts[2])
    outputs = _outputs(selected, stage) if selected.kind == "outputs" else None
    if outputs is None and stage.summarizes:
        raise mistake(selected.at, "a window has no bytes to deliver; select keys and aggregates")
    condition = None if isinstance(stage, Pair) else rest[0].parts[3] if rest[0] else rest[1]
    filter = stage.predicate(condition)
    routed = routes(streams, stage, outputs)
    if across:
        if not isinstance(stage, Window):
            raise mistake(across[0].at, "ACROSS SWITCHES merges windows; add GROUP BY TUMBLE(...)")
        stage.share(across[0])
    chosen = _chosen(stage, options)

    firsts = []
    if isinstance(stage, Pair):
        if consume:
            fix = "remove it, and redirect with a statement of its own"
            raise mistake(place_of(consume[0]), f"a sequence cannot CONSUME; {fix}")
        stage.opens = where
        where = terms.any_of([stage.opens, stage.closes])
        if stage.first.source is not stage.events.source:
            # These routes serve only for events that find the table full.
            spare = code.listed([(code.uint(False), *_targets(s), code.uint(0)) for s in streams])
            body = _body(stage, stage.encode_first(chosen), filter, spare)
            firsts, where = [Part(stage.first.source, stage.opens, body)], stage.closes

    stage_code = stage.encode(chosen)
    if not stage_code and condition:
        raise mistake(condition.at, "QUALIFY is for functions with OVER; put this in WHERE")
    part = Part(stage.events.source, where, _body(stage, stage_code, filter, routed))
    statement = Statement(
        node.at,
        Action.INSERT,
        stage.describe(),
        [part, *firsts],
        list(streams),
        derives=outputs is not None,
        consumes=bool(consume),
        spans=Merge(chosen["wait"] / 1000) if across else None,
        ordered=stage.ordered if isinstance(stage, Window) else bool(stage_code),
        expects=isinstance(stage, Window) and stage.expects,
    )
    for stream, at in streams.items():
        check_stream(stream, statement, at)
    return statement
