"""Decides who may use the API."""

import hmac

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ryu_app.api.common import reply
from ryu_app.config import is_loopback

MAX_URL = 32_768


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        if not refusal and len(scope["raw_path"]) + len(scope["query_string"]) > MAX_URL:
            refusal = reply({"error": f"a path and its query have at most {MAX_URL:,} bytes"}, 414)
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> Response | None:
        # The content type is no defence, since Ryu's users send JSON as a form with `curl -d`.
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            return reply({"error": "requests from web pages are refused"}, 403)
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and hmac.compare_digest(
                given.encode(), self._token.encode()
            ):
                return None
            message = "send the controller's token, as the header Authorization: Bearer TOKEN"
            return reply({"error": message}, 401, {"WWW-Authenticate": "Bearer"})
        # A page can reach loopback under its own name, by changing that name's address.
        host = headers.get("host", "localhost").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not is_loopback(name):
            message = "without a token, the controller answers only to localhost and 127.0.0.1"
            return reply({"error": message}, 403)
        return None
