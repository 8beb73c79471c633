"""The routes of pattern sets."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from ryu_app.api.common import (
    KEEP_LINES,
    TAKES_FILE,
    TheSwitch,
    check_parameters,
    may_have_lost_lines,
    raw_body,
    reply,
)
from ryu_app.errors import BadInput, show
from ryu_app.patterns.files import MAX_FILE, Format, read_set
from ryu_app.patterns.signature import MAX_SIGNATURES, PatternError
from ryu_app.queries import catalog
from ryu_app.rules import vpatch
from ryu_app.state import pattern_sets

router = APIRouter(prefix="/switches/{dpid}/patterns", tags=["pattern sets"])


def _name(name: str) -> str:
    return str(vpatch.SET_NAME.read(name))


Name = Annotated[str, Depends(_name)]


@router.get("")
def list_sets(switch: TheSwitch) -> Response:
    """The stored pattern sets, each with the report of its import."""
    return reply(pattern_sets.reports(switch))


@router.put("/{name}", openapi_extra=TAKES_FILE)
def put_set(
    request: Request,
    switch: TheSwitch,
    name: Name,
    data: Annotated[bytes, raw_body(MAX_FILE)],
    format: Format = "auto",
    nocase: bool = False,
    var: Annotated[list[str] | None, Query(description="Port variables, as NAME=PORTS")] = None,
) -> Response:
    """Add or atomically replace a set. The body is a plain list, or Snort or Suricata rules."""
    check_parameters(request, "format", "nocase", "var")
    variables = {}
    for definition in var or ():
        variable, equals, variables[variable] = definition.removeprefix("$").partition("=")
        if not equals:
            raise BadInput(f"var: {show(definition)} is not NAME=PORTS")
    try:
        imported = read_set(data, format, nocase=nocase, variables=variables)
    except PatternError as error:
        raise BadInput(str(error)) from None
    if may_have_lost_lines(request, data):
        imported.notes.append(f"the file is one line; {KEEP_LINES}")
    return reply(pattern_sets.put(switch, name, imported))


@router.get("/{name}")
def get_set(switch: TheSwitch, name: Name) -> Response:
    """The report of a set's import, with each rule that it does not cover."""
    return reply(pattern_sets.report(switch, name))


@router.get("/{name}/hits")
def get_hits(
    switch: TheSwitch, name: Name, limit: Annotated[int, Query(ge=0, le=MAX_SIGNATURES)] = 100
) -> Response:
    """Packets by signature, most first, and the latest hits, since the set was last loaded."""
    return reply(pattern_sets.statistics(switch, name, limit))


@router.delete("/{name}")
def delete_set(switch: TheSwitch, name: Name) -> Response:
    """Delete a set that no rule and no query uses."""

    def queries() -> list[str]:
        return [
            query.name
            for query in catalog.of(switch.store).at(switch.dpid)
            if any(name in statement.pattern_sets for statement in query.module.statements)
        ]

    pattern_sets.delete(switch, name, queries)
    return Response()
