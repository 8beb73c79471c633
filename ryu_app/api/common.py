"""What the routes share: their dependencies, replies and OpenAPI descriptions."""

import json
from typing import Annotated, Any

from fastapi import Depends, Path, Request, Response
from pydantic import BaseModel

from ryu_app.errors import BadInput, TooLarge, unknown
from ryu_app.rules import body, values
from ryu_app.rules.values import Kind
from ryu_app.state.controller import Controller
from ryu_app.state.switch import Switch

MAX_BODY = 1 << 20
KEEP_LINES = "`curl -d` drops a file's line ends, and `curl -T` keeps them"


async def _controller(request: Request) -> Controller:
    controller: Controller = request.app.state.controller
    return controller


TheController = Annotated[Controller, Depends(_controller)]


def path_value(name: str, kind: Kind, text: str) -> int:
    try:
        number: int = kind.read(text)
    except BadInput as error:
        raise error.at(name) from None
    return number


async def _switch(
    request: Request,
    dpid: Annotated[str, Path(description="The datapath ID, in decimal or as 0x...")],
) -> Switch:
    return (await _controller(request)).switch(path_value("dpid", values.U64, dpid))


TheSwitch = Annotated[Switch, Depends(_switch)]


def raw_body(limit: int) -> Any:
    """A dependency that reads a body of any content type, and refuses one over `limit` bytes."""

    async def read(request: Request) -> bytes:
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise BadInput("send the file itself as the body, as `curl -T FILE` does, not a form")
        chunks, size = [], 0
        if int(request.headers.get("content-length", 0)) <= limit:
            async for chunk in request.stream():
                chunks.append(chunk)
                if (size := size + len(chunk)) > limit:
                    break
            else:
                return b"".join(chunks)
        raise TooLarge(f"the body is over the limit of {limit >> 20} MiB")

    return Depends(read)


def may_have_lost_lines(request: Request, data: bytes) -> bool:
    """`curl -d @FILE` leaves out a file's line ends, and calls the rest a form."""
    is_form = request.headers.get("content-type", "").endswith("form-urlencoded")
    return is_form and b"\n" not in data and b"\r" not in data


def check_parameters(request: Request, *known: str) -> None:
    for key in request.query_params.keys() - set(known):
        raise unknown("parameter", key, known)


def _parsed(data: Annotated[bytes, raw_body(MAX_BODY)]) -> Any:
    return body.parse(data)


JsonBody = Annotated[Any, Depends(_parsed)]


def reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Returns JSON without FastAPI's walk over the content, which is slow on long lists."""
    return Response(json.dumps(content), status, headers, "application/json")


def outcome(warnings: list[str], **content: Any) -> Response:
    """Returns the reply to a change that is stored."""
    return reply(content | {"warnings": warnings}, 202 if warnings else 200)


TAKES_FILE = {"requestBody": {"required": True, "content": {"text/plain": {}}}}

# The models of the request bodies, which the app adds to the OpenAPI description.
MODELS: set[type[BaseModel]] = set()


def takes(model: type[BaseModel], required: bool = True, batch: bool = False) -> dict[str, Any]:
    """Returns the `openapi_extra` of a route that parses its own body."""
    MODELS.add(model)
    schema: dict[str, Any] = {"$ref": f"#/components/schemas/{model.__name__}"}
    if batch:
        schema = {"oneOf": [schema, {"type": "array", "items": schema, "minItems": 1}]}
    content = {"application/json": {"schema": schema}}
    return {"requestBody": {"required": required, "content": content}}
