"""Assembles the web application."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ryu_app.api import changes, metrics, stats, status
from ryu_app.api.common import MODELS, reply
from ryu_app.api.guard import Guard
from ryu_app.errors import ControllerError
from ryu_app.state.controller import Controller


class Failure(BaseModel):
    error: str


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if not self.openapi_schema:
            _, bodies = models_json_schema(
                [(model, "validation") for model in MODELS],
                ref_template="#/components/schemas/{model}",
            )
            components = super().openapi()["components"]
            components["schemas"] |= bodies["$defs"]
            components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            super().openapi()["security"] = [{}, {"token": []}]
        return super().openapi()


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, ControllerError):
        return reply({"error": str(error)}, error.status)
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return reply({"error": f"{fault['loc'][-1]}: {fault['msg']}"}, 400)
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {request.url.path}; see /openapi.json"
        return reply({"error": message}, error.status_code, dict(error.headers or {}))
    return reply({"error": "the request was cut short"}, 400)


def create_app(controller: Controller, routers: Sequence[APIRouter] = ()) -> FastAPI:
    app = _Api(
        title="EVS controller",
        version=version("evs"),
        # Those pages would run another site's scripts with access to the API.
        docs_url=None,
        redoc_url=None,
        responses={
            "4XX": {"model": Failure, "description": "Nothing was changed"},
            "5XX": {"model": Failure, "description": "The switch or the store failed"},
        },
    )
    app.state.controller = controller
    for router in (changes.router, stats.router, status.router, metrics.router, *routers):
        app.include_router(router)
    for kind in (ControllerError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(Guard, token=controller.config.token)
    app.add_middleware(metrics.Timing)
    return app
