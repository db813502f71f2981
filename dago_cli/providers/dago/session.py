"""Requests to the API of a dago server."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from dago_cli.core.errors import NotFoundError, WorkspaceError
from dago_cli.core.secret import scrub
from dago_cli.core.target import Target
from dago_cli.core.urls import segment
from dago_cli.http.calls import Http
from dago_cli.http.service import Service, sendable_key
from dago_cli.wire.values import PREFIX, load

if TYPE_CHECKING:
    import httpx

    from dago_cli.http.service import HttpCall, HttpReply

# A dago server has no rate limit. This only bounds a client that has run away.
_REQUESTS_PER_MINUTE = 60_000
# A stored endpoint may end as one of LangSmith's does.
_API_SUFFIX = re.compile(r"(/api)?/v1$")
_OLD_SERVER_HEADER = "Dago-Features"  # on each reply of a server that spoke LangSmith's API


class Session:
    """A path is given as its segments below /v1/dago, such as `"agents", agent_id`."""

    def __init__(self, target: Target, *, transport: httpx.BaseTransport | None = None) -> None:
        key = sendable_key(target, variable="DAGO_API_KEY")
        service = Service(
            key=key,
            headers={"Authorization": f"Bearer {key}"},
            requests_per_minute=_REQUESTS_PER_MINUTE,
            raise_own_error=_raise_own_error,
        )
        self.http = Http(service, transport=transport)
        self._root = _API_SUFFIX.sub("", target.endpoint.rstrip("/")) + PREFIX

    def url(self, *path: str) -> str:
        for part in path:
            if "/" in part or not part:  # it would name another route
                raise NotFoundError(f"{part!r} is not an id.")
        return "/".join([self._root, *map(segment, path)])

    def request(self, method: str, *path: str, gives: Any = Any, **options: Any) -> Any:
        """The reply, read as the type `gives`. The options are those of `Http.request`."""
        reply = self.http.request(method, self.url(*path), **options)
        try:
            return load(gives, reply)
        except (LookupError, TypeError, ValueError) as cause:
            raise WorkspaceError(
                f"The server's answer about {path[0]} cannot be read.",
                hint="Check that dago and the server have the same version.",
            ) from cause

    def stream(
        self, method: str, *path: str, body: Any = None, timeout: float | None
    ) -> AbstractContextManager[httpx.Response]:
        return self.http.stream(method, self.url(*path), body=body, timeout=timeout)

    def close(self) -> None:
        self.http.close()


def _raise_own_error(call: HttpCall, reply: HttpReply) -> None:
    """Raise the error that the service raised, unless the HTTP client has a rule for the status.

    It retries a 429, tells whether a write may have been applied after a 5xx, and says which key
    was sent after a 401.
    """
    from dago_cli.wire.errors import read_error

    if _OLD_SERVER_HEADER in reply.headers:
        raise WorkspaceError(
            f"{call.host} runs an older `dago serve`, which lacks the API that this dago uses.",
            hint="Upgrade dago on the server and restart it. Its data and keys stay as they are.",
            code="server_too_old",
        )
    if reply.status in (401, 429) or reply.status >= 500:
        return
    try:
        error = read_error(reply.json()["error"], reply.status)
    except (LookupError, TypeError, ValueError):
        return  # a proxy's reply, or another kind of server's
    error.message = scrub(error.message, call.secrets)
    error.args = (error.message,)
    raise error
