"""Requests, responses and routes as plain values, with no web framework behind them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from dago_cli.core.errors import WorkspaceError

if TYPE_CHECKING:
    from dago_cli.providers.local.workspace import LocalWorkspace

APIS = ("fleet", "deepagents")

_PREFIX = re.compile(r"(?:/api)?/v1/(fleet|deepagents)(/.*)", re.DOTALL)
_SELF_HOSTED = re.compile(r"^/api(?:/v1(?=/commits/)|(?=/v1/))")


@dataclass(frozen=True, kw_only=True)
class Request:
    """`path` is the whole path. `params` holds the `{names}` of the route that matched.

    Header names are in lower case, and repeats of a query name are joined with commas.
    `body` is parsed JSON, or None; the router gives a handler of a POST or PATCH a dict.
    """

    method: str
    path: str
    workspace: LocalWorkspace = field(repr=False)
    query: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: Any = field(default=None, repr=False)
    params: Mapping[str, str] = field(default_factory=dict)

    @property
    def api(self) -> str:
        """`fleet` or `deepagents`; empty for any other path, such as the hub's."""
        match = _PREFIX.fullmatch(self.path)
        return match[1] if match else ""

    @property
    def route(self) -> str:
        """The path below the API's prefix, such as `/agents`. Else the hosted path."""
        match = _PREFIX.fullmatch(self.path)
        return match[2] if match else _SELF_HOSTED.sub("", self.path)

    def flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() in ("true", "1")

    def number(self, name: str, *, default: int, least: int = 0) -> int:
        text = self.query.get(name) or str(default)
        if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < least:
            raise invalid(f"{name} must be a whole number, {least} or more.")
        return int(text)

    def choice(self, name: str, choices: Collection[str], *, default: str) -> str:
        text = self.query.get(name) or default
        if text not in choices:
            raise invalid(f"{name} must be one of {', '.join(choices)}.")
        return text


@dataclass(frozen=True)
class Response:
    """`body` is JSON, or bytes to send as they are, or None for no body.

    A `stream` is sent chunk by chunk instead, as server-sent events unless `headers` says
    otherwise. It is read to its end even if the client leaves.
    """

    body: Any = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    stream: Iterator[bytes] | None = None


Handler = Callable[[Request], Response]


@dataclass(frozen=True)
class Route:
    """`path` is below the API's prefix, as in `/agents/{agent_id}`.

    A handler may block. It fails by raising a DagoError, whose `status` is used if it has one.
    """

    method: str
    path: str
    handler: Handler


def invalid(detail: str, *, status: int = 400, code: str = "invalid_request") -> WorkspaceError:
    """The error to raise for a request that is wrong."""
    return WorkspaceError(detail, code=code, status=status)


def error_response(status: int, code: str, detail: str) -> Response:
    return Response(
        {"type": "about:blank", "code": code, "detail": detail, "status": status}, status
    )
