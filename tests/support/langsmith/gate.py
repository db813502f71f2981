"""The check of the key, which every request passes through."""

from __future__ import annotations

import hmac
from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from dago_cli.core.errors import DagoError
from dago_cli.service.store.keys import FILE_KEY_NAME, ApiKey, KeyStore
from tests.support.langsmith.bodies import invalid
from tests.support.langsmith.failures import failure


@dataclass(frozen=True)
class Gate:
    """`file_key` is an admin key that is not in the database.

    The body of a request without a good key is never read.
    """

    app: ASGIApp
    keys: KeyStore
    file_key: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, app = Request(scope), self.app
        try:
            request.state.key = await self._key(request.headers.get("x-api-key", ""))
        except DagoError as error:
            app = failure(scope["path"], error)
        await app(scope, receive, send)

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
