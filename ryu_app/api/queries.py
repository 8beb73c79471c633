"""The routes of queries."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from ryu_app.api.common import (
    KEEP_LINES,
    TAKES_FILE,
    TheController,
    check_parameters,
    may_have_lost_lines,
    outcome,
    path_value,
    raw_body,
    reply,
)
from ryu_app.errors import BadInput
from ryu_app.queries import catalog, plan, report, service, words
from ryu_app.rules import values
from ryu_app.text import utf8

router = APIRouter(prefix="/queries", tags=["queries"])

Name = Annotated[str, Path(max_length=63, pattern=catalog.NAME)]


@router.get("")
def list_queries(controller: TheController) -> Response:
    """The stored files of queries."""
    return reply([report.summary(query) for query in catalog.of(controller.store).queries])


@router.put("/{name}", openapi_extra=TAKES_FILE)
def put_query(
    request: Request,
    controller: TheController,
    name: Name,
    data: Annotated[bytes, raw_body(words.MAX_FILE)],
    observe: Annotated[bool, Query(description="Only count what it would do")] = False,
    dry_run: Annotated[bool, Query(description="Only check and explain it")] = False,
    dpid: Annotated[str | None, Query(description="The switch; by default all")] = None,
    group: Annotated[str | None, Query(pattern=catalog.NAME, description="Or a group")] = None,
) -> Response:
    """Add or atomically replace a file of queries. Unchanged statements keep their state."""
    check_parameters(request, "observe", "dry_run", "dpid", "group")
    placement = catalog.EVERYWHERE if dpid is None else str(path_value("dpid", values.U64, dpid))
    if group and dpid is not None:
        raise BadInput("give a switch or a group, not both")
    placement = catalog.GROUP + group if group else placement
    query = catalog.Query(name, utf8(data), observe, placement)
    if may_have_lost_lines(request, data) and words.has_line_comment(query.text):
        raise BadInput(f"the file is one line, and a comment hides the rest of it; {KEEP_LINES}")
    if not query.module.sources:
        raise BadInput("the file declares no source; to remove its queries, delete them")
    if dry_run:
        service.check(controller, query)
        return reply(report.summary(query) | plan.explain(query.module))
    return outcome(service.change(controller, name, query), **report.summary(query))


@router.get("/{name}")
def get_query(controller: TheController, name: Name) -> Response:
    """A file of queries, with the counters of its sources, streams and statements."""
    return reply(report.status(catalog.of(controller.store).find(name), controller.store))


@router.delete("/{name}")
def delete_query(controller: TheController, name: Name) -> Response:
    """Remove a file of queries. Its open windows are flushed."""
    return outcome(service.change(controller, name, None))


@router.get("/{name}/streams/{stream}")
def watch_stream(
    controller: TheController,
    name: Name,
    stream: str,
    cursor: Annotated[str, Query(pattern=r"^([0-9]{1,19}(\.[0-9]{1,19})*)?$")] = "",
) -> Response:
    """What has been sent to a stream since the reply that had `cursor`. Ask within 5 seconds."""
    positions = [int(each) for each in cursor.split(".") if each]
    stored = catalog.of(controller.store)
    query = stored.find(name)
    return reply(report.watch(query, stream, list(stored.members(query).values()), positions))
