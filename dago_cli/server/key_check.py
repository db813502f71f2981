"""What every request passes through: the check of its key, and its line in the log."""

from __future__ import annotations

import asyncio
import hmac
import re
import time
from dataclasses import dataclass
from http import HTTPMethod

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dago_cli.core.errors import (
    AuthError,
    ConfigError,
    DagoError,
    OutcomeUnknownError,
    UnreachableError,
)
from dago_cli.server.bodies import Reply
from dago_cli.server.protocols.openai.errors import error_reply
from dago_cli.server.routing import Route
from dago_cli.server.telemetry import Telemetry
from dago_cli.service.caller import Caller
from dago_cli.service.error_causes import cause_of
from dago_cli.service.store.keys import FILE_KEY_NAME, KeyStore
from dago_cli.wire.errors import DAGO_SERVER_HEADER, write_error

_LANGSMITH_PATH = re.compile(r"(/api)?(/v1)?/(fleet|deepagents|platform|commits)/")


@dataclass(frozen=True)
class KeyCheck:
    """The application behind the check of the key. Without a good key, no body is read.

    `file_key` is an admin key that is not in the database. `open_paths` take no key.
    """

    app: ASGIApp
    keys: KeyStore
    file_key: str | None
    open_paths: frozenset[str]
    telemetry: Telemetry

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, app = Request(scope), self.app
        started, status = time.monotonic(), 499  # as proxies log a client that left

        async def note_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        try:
            if _LANGSMITH_PATH.match(scope["path"]):
                app = _not_langsmith()
            elif scope["path"] not in self.open_paths:
                request.state.caller = await self._caller(request)
        except DagoError as error:
            request.state.cause = cause_of(error)
            app = error_reply(request, error)
        fault = {}
        try:
            await app(scope, receive, note_status)
        except asyncio.CancelledError:  # the server stops, and the request has had its time
            if status == 499:
                request.state.cause = "the server is stopping"
                await error_reply(request, _stopping())(scope, receive, note_status)
            raise
        except Exception as cause:
            fault = {"fault": type(cause).__name__}  # its text may quote the request
            raise
        finally:
            self._report(request, status, time.monotonic() - started, **fault)

    async def _caller(self, request: Request) -> Caller:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        given = given.strip() if scheme.lower() == "bearer" else ""
        if self.file_key and hmac.compare_digest(given.encode(), self.file_key.encode()):
            return Caller(FILE_KEY_NAME, "admin")
        try:
            key = await run_in_threadpool(self.keys.find, given) if given else None
        except DagoError as error:  # its message names the database, and the caller may be anyone
            raise UnreachableError("The database does not answer.", status=503) from error
        if key and key.status == "active":
            return key.caller
        raise AuthError(
            f"The API key is {key.status if key else 'missing or wrong'}.",
            hint="Send a key of this server in the header `Authorization: Bearer KEY`.",
            code="unauthorized",
            status=401,
        )

    def _report(self, request: Request, status: int, seconds: float, **more: str) -> None:
        route, caller = request.scope.get("route"), getattr(request.state, "caller", None)
        if status >= 500 and hasattr(request.state, "cause"):
            more["cause"] = request.state.cause
        # An unknown method or path is the caller's own text.
        known = isinstance(route, Route) and request.method in (route.methods or ())
        self.telemetry.request(
            request.method if request.method in HTTPMethod.__members__ else "",
            request.scope["route"].path if known else "",
            status,
            seconds,
            key=caller and caller.name,
            path=request.scope["path"][:200] if known else None,
            **more,
        )


def _stopping() -> OutcomeUnknownError:
    return OutcomeUnknownError(
        "The server is stopping. A run that this request started goes on.",
        hint="Ask again. With the same Idempotency-Key, you get that run.",
        status=503,
    )


def _not_langsmith() -> Response:
    """The whole advice is in the message, since LangSmith's clients show no hint."""
    error = ConfigError(
        "This is a dago server, not LangSmith. Set DAGO_ENDPOINT and DAGO_API_KEY in place of "
        "LANGSMITH_ENDPOINT and LANGSMITH_API_KEY, and use the server's version of dago.",
        code="dago_server",
    )
    return Reply({"error": write_error(error)}, 410, {DAGO_SERVER_HEADER: "1"})
