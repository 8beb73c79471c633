"""Checks and compiles one file of queries."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import TypeVar

import xxhash

from ryu_app.errors import show
from ryu_app.queries import code, declarations, monitors, statements, syntax, words
from ryu_app.queries.code import Symbol, Target
from ryu_app.queries.declarations import Source, Stream
from ryu_app.queries.errors import mistake
from ryu_app.queries.formats import Format
from ryu_app.queries.statements import Statement
from ryu_app.queries.syntax import Node

MAX_STATEMENTS = 100_000
MAX_SPANNING = 100
MAX_CODE = 32 << 20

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


def _meaning(statement: Statement, observes: bool) -> bytes:
    """Returns all that a statement's state depends on. It is about as long as its code."""
    pieces = [bytes([statement.action, statement.consumes, observes])]
    pieces += [code.text(stream.name) for stream in statement.streams]
    for source, where, rest in statement.parts:
        pieces.append(source.digest)
        pieces += [p if type(p) is bytes else _spell(p) for p in (*where.code, *rest)]
    return b"".join(pieces)


@lru_cache(1024, typed=True)
def _spell(symbol: Symbol) -> bytes:
    return b"\0" if isinstance(symbol, Target) else xxhash.xxh3_64_digest(repr(symbol).encode())


def _compile(node: Node, module: Module) -> Statement:
    if node.kind == "drop":
        return statements.compile_drop(node, module.sources)
    if node.kind == "update":
        return statements.compile_update(node, module.sources)
    compile = statements.compile_insert if node.kind == "insert" else monitors.compile_monitor
    return compile(node, module.sources, module.streams)


def _pattern_sets(node: Node) -> set[str]:
    if "MATCHES" not in node.passage.text.upper():
        return set()
    return {syntax.unquote(each.parts[2]) for each in node.walk() if each.kind == "matches"}


def compile_module(name: str, text: str, observes: bool = False) -> Module:
    """Raises BadInput, with the line and column, on the first mistake.

    Declarations come first, wherever they stand. No tree outlasts its statement."""
    passages = list(islice(words.passages(text), MAX_STATEMENTS + 1))
    if len(passages) > MAX_STATEMENTS:
        raise mistake(passages[-1].start, f"a file has at most {MAX_STATEMENTS:,} statements")
    module, parser = Module(name, syntax.Names(), syntax.Names(), [], observes), syntax.Parser()
    seen: Counter[str] = Counter()
    size = 0
    for passage in sorted(passages, key=lambda each: each.text[:6].upper() != "CREATE"):
        node = parser.parse(passage)
        if node.kind == "source":
            _declare(module.sources, declarations.read_source(node))
        elif node.kind == "stream":
            _declare(module.streams, declarations.read_stream(node))
        else:
            module.statements.append(statement := _compile(node, module))
            statement.pattern_sets = _pattern_sets(node)
            if (size := size + len(meaning := _meaning(statement, observes))) > MAX_CODE:
                raise mistake(node.at, f"the file compiles to over {MAX_CODE >> 20} MiB; split it")
            digest = xxhash.xxh3_64_hexdigest(meaning)
            statement.name = f"{name}/{digest}/{seen[digest]}"
            seen[digest] += 1
    if len(spanning := [each for each in module.statements if each.spans]) > MAX_SPANNING:
        cause = f"a file has at most {MAX_SPANNING} statements with MONITOR or ACROSS SWITCHES"
        raise mistake(spanning[MAX_SPANNING].at, cause)
    _check_formats(module.statements)
    return module
