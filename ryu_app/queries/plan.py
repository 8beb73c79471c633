"""What a file of queries becomes."""

from typing import Any

from ryu_app.queries import flows
from ryu_app.queries.compiler import Module
from ryu_app.queries.linker import Program
from ryu_app.queries.statements import Statement


def describe(statement: Statement) -> dict[str, Any]:
    return {
        "line": statement.at.line,
        "action": statement.action.name,
        "operator": statement.operator,
        "sources": [part.source.name for part in reversed(statement.parts)],
        "streams": [stream.name for stream in statement.streams],
        "consumes": statement.consumes,
    }


def explain(module: Module) -> dict[str, Any]:
    program = Program([module])
    return {
        "flows": [str(flow) for flow in flows.flows_of(program)],
        "program_bytes": len(program.image(0, lambda _: bytes(6))),
        "statements": [describe(statement) for statement in module.statements],
    }
