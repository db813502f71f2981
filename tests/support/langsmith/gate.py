"""What every request passes through: the check of its key, and its line in the log."""

from __future__ import annotations

import hmac
import time
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPMethod

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dago_cli.core.errors import DagoError
from dago_cli.providers.langsmith.http import FEATURES_HEADER
from dago_cli.server.telemetry import Telemetry
from dago_cli.service.causes import cause_of
from dago_cli.service.store.keys import FILE_KEY_NAME, ApiKey, KeyStore
from tests.support.langsmith.bodies import invalid
from tests.support.langsmith.calls import Endpoint
from tests.support.langsmith.failures import failure
from tests.support.langsmith.probes import OPEN_PATHS


@dataclass(frozen=True)
class Gate:
    """`file_key` is an admin key that is not in the database.

    The body of a request without a good key is never read.
    """

    app: ASGIApp
    keys: KeyStore
    file_key: str | None
    features: Sequence[str]
    telemetry: Telemetry

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, app = Request(scope), self.app
        started, status = time.monotonic(), 499  # as proxies log a client that left

        async def announce(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                if self.features:
                    MutableHeaders(scope=message)[FEATURES_HEADER] = ", ".join(self.features)
            await send(message)

        try:
            if scope["path"] not in OPEN_PATHS:
                request.state.key = await self._key(request.headers.get("x-api-key", ""))
        except DagoError as error:
            request.state.cause = cause_of(error)
            app = failure(scope["path"], error)
        fault = {}
        try:
            await app(scope, receive, announce)
        except Exception as cause:
            fault = {"fault": type(cause).__name__}  # its text may quote the request
            raise
        finally:
            self._report(request, status, time.monotonic() - started, **fault)

    async def _key(self, given: str) -> ApiKey:
        if self.file_key and hmac.compare_digest(given.encode(), self.file_key.encode()):
            return ApiKey(FILE_KEY_NAME, "admin")
        try:
            key = await run_in_threadpool(self.keys.find, given) if given else None
        except DagoError as error:  # its message names the database, and the caller may be anyone
            raise invalid(
                "The database does not answer.", status=503, code="unreachable"
            ) from error
        if key and key.status == "active":
            return key
        fault = key.status if key else "missing or wrong"
        raise invalid(f"The X-Api-Key is {fault}.", status=401, code="unauthorized")

    def _report(self, request: Request, status: int, seconds: float, **more: str) -> None:
        route, key = request.scope.get("route"), getattr(request.state, "key", None)
        if status >= 500 and hasattr(request.state, "cause"):
            more["cause"] = request.state.cause
        # An unknown method or path is the caller's own text.
        known = isinstance(route, Endpoint) and route.method == request.method
        self.telemetry.request(
            request.method if request.method in HTTPMethod.__members__ else "",
            request.scope.get("root_path", "") + request.scope["route"].path if known else "",
            status,
            seconds,
            key=key and key.name,
            path=request.scope["path"][:200] if known else None,
            **more,
        )
