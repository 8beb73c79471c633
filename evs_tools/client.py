"""A client of the controller's REST API."""

import ssl
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import httpx

from evs_tools.errors import EvsError
from evs_tools.netns import Namespace


class Unreachable(EvsError):
    exit_code = 3


class Rejected(EvsError):
    """An error reply."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """Talks to the controller at `url`, from inside `netns` if one is given."""

    def __init__(
        self,
        url: str,
        token: str | None = None,
        ca: Path | None = None,
        netns: Namespace | None = None,
    ) -> None:
        self.url = url
        self._netns = netns
        try:
            self._http = httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                verify=url.lower().startswith("https") and ssl.create_default_context(cafile=ca),
                timeout=httpx.Timeout(300, connect=5),
                trust_env=False,
            )
        except httpx.InvalidURL as error:
            raise EvsError(f"{url} is not a URL: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Returns the response, whatever its status. `options` are those of httpx."""
        try:
            with self._netns.entered() if self._netns else nullcontext():
                return self._http.request(method, path, **options)
        except httpx.TransportError as error:
            raise Unreachable(f"no answer from the controller at {self.url}: {error}") from None
        except httpx.InvalidURL as error:
            raise EvsError(f"cannot make the request: {error}") from None

    def call(self, method: str, path: str, **options: Any) -> Any:
        """Returns the reply's JSON, or None for an empty reply. Raises Rejected on an error."""
        response = self.send(method, path, **options)
        try:
            reply = response.json() if response.content else None
            if response.is_success:
                return reply
            raise Rejected(response.status_code, (reply or {})["error"])
        except (ValueError, KeyError, TypeError):
            status = response.status_code
            raise Rejected(status, f"{self.url} is not an EVS controller (HTTP {status})") from None

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, params=query)

    def post(self, path: str, body: Any = None) -> Any:
        return self.call("POST", path, json=body)

    def delete(self, path: str) -> Any:
        return self.call("DELETE", path)
