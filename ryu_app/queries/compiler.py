"""Checks and compiles one file of queries."""

from collections import Counter
from dataclasses import dataclass
from typing import TypeVar

import xxhash

from ryu_app.errors import show
from ryu_app.queries import declarations, monitors, statements, syntax
from ryu_app.queries.code import Target
from ryu_app.queries.declarations import Source, Stream
from ryu_app.queries.errors import mistake
from ryu_app.queries.formats import Format
from ryu_app.queries.statements import Statement

MAX_STATEMENTS = 100_000
MAX_SPANNING = 100

T = TypeVar("T", Source, Stream)


@dataclass
class Module:
    """A compiled file. Its names are its own."""

    name: str
    sources: dict[str, Source]
    streams: dict[str, Stream]
    statements: list[Statement]
    observes: bool = False

    def formats(self) -> dict[Stream, Format | None]:
        """Returns the streams in use, each with the format of its events unless they are mixed."""
        found: dict[Stream, Format | None] = {}
        for statement in self.statements:
            for stream in statement.streams:
                format = _carried(statement, stream)
                found[stream] = format if found.get(stream, format) is format else None
        return found


def _declare(known: dict[str, T], new: T) -> None:
    if (old := known.setdefault(new.name, new)) is not new:
        raise mistake(new.at, f"{show(new.name)} is declared on line {old.at.line} too; rename one")


def _carried(statement: Statement, stream: Stream) -> Format:
    own = statement.parts[0].source.format
    return statements.derived_format(stream) if statement.derives else own


def _check_formats(compiled: list[Statement]) -> None:
    strict = {s for each in compiled for s in each.streams if s.format or each.derives}
    for statement in compiled:
        for stream in (stream for stream in statement.streams if stream in strict):
            wanted, carried = statements.derived_format(stream), _carried(statement, stream)
            if carried is not wanted:
                raise mistake(
                    statement.at,
                    f"this would mix {carried.name.upper()} into the {wanted.name.upper()} of "
                    f"{stream.name}; select columns instead of *, or use another stream",
                )


def _name_statements(module: Module) -> None:
    seen: Counter[str] = Counter()
    for statement in module.statements:
        meaning: list[object] = [statement.action, statement.consumes, module.observes]
        meaning += [stream.name for stream in statement.streams]
        for source, where, code in statement.parts:
            meaning += source.address, source.format.encode(source.settings), source.types
            meaning += where.code, [part for part in code if not isinstance(part, Target)]
        digest = xxhash.xxh3_64_hexdigest(repr(meaning).encode())
        statement.name = f"{module.name}/{digest}/{seen[digest]}"
        seen[digest] += 1


def compile_module(name: str, text: str, observes: bool = False) -> Module:
    """Raises BadInput, with the line and column, on the first mistake."""
    module = Module(name, {}, {}, [], observes)
    nodes = syntax.parse(text)
    if len(nodes) > MAX_STATEMENTS:
        raise mistake(nodes[MAX_STATEMENTS].at, f"a file has at most {MAX_STATEMENTS:,} statements")
    for node in nodes:
        if node.kind == "source":
            _declare(module.sources, declarations.read_source(node))
        elif node.kind == "stream":
            _declare(module.streams, declarations.read_stream(node))
    for node in nodes:
        if node.kind == "drop":
            statement = statements.compile_drop(node, module.sources)
        elif node.kind == "update":
            statement = statements.compile_update(node, module.sources)
        elif node.kind == "insert":
            statement = statements.compile_insert(node, module.sources, module.streams)
        elif node.kind == "monitor":
            statement = monitors.compile_monitor(node, module.sources, module.streams)
        else:
            continue
        uses = (each for each in node.walk() if each.kind == "matches")
        statement.pattern_sets = {syntax.unquote(each.parts[2]) for each in uses}
        module.statements.append(statement)
    if len(spanning := [each for each in module.statements if each.spans]) > MAX_SPANNING:
        cause = f"a file has at most {MAX_SPANNING} statements with MONITOR or ACROSS SWITCHES"
        raise mistake(spanning[MAX_SPANNING].at, cause)
    _check_formats(module.statements)
    _name_statements(module)
    return module
