"""The Starlette application: which routes there are, and the check of the key before them."""

from __future__ import annotations

import hmac
from collections.abc import Collection, Sequence

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dago_cli.core.errors import DagoError
from dago_cli.providers.local.workspace import LocalWorkspace
from dago_cli.server.bodies import invalid
from dago_cli.server.calls import Endpoint
from dago_cli.server.failures import failure
from dago_cli.server.standin import agents, hub, registry, runs, threads

API_ROUTES = (*agents.ROUTES, *registry.ROUTES, *threads.ROUTES, *runs.ROUTES)
OWN_ROUTES: tuple[Endpoint, ...] = ()  # below /v1/dago
FEATURES = ("guarded-writes",)  # what the Dago-Features header of every reply names


def create_app(
    workspace: LocalWorkspace, *, api_key: str, apis: Collection[str], strict: bool
) -> ASGIApp:
    """`strict` leaves out all that dago adds to LangSmith's APIs."""
    # A self-hosted LangSmith has each route under /api too.
    routes = [_mount(f"{root}/v1/{api}", API_ROUTES) for api in apis for root in ("", "/api")]
    routes += [_mount(f"{root}/v1/platform/hub", hub.DIRECTORY_ROUTES) for root in ("", "/api")]
    routes += [_mount(f"{root}/commits", hub.COMMIT_ROUTES) for root in ("", "/api/v1")]
    routes += [] if strict else [_mount("/v1/dago", OWN_ROUTES)]
    app = Starlette(
        routes=routes,
        exception_handlers=dict.fromkeys((DagoError, HTTPException, Exception), _failed),
    )
    app.router.redirect_slashes = False
    app.state.workspace, app.state.strict = workspace, strict
    return _Gate(app, api_key, () if strict else FEATURES)


class _Gate:
    """The body of a request without the key is never read."""

    def __init__(self, app: ASGIApp, api_key: str, features: Sequence[str]) -> None:
        self._app, self._api_key, self._features = app, api_key, features

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, app = Request(scope), self._app
        request.state.actor = "admin"
        given = request.headers.get("x-api-key", "")
        if not hmac.compare_digest(given.encode(), self._api_key.encode()):
            error = invalid("The X-Api-Key is missing or wrong.", status=401, code="unauthorized")
            app = failure(scope["path"], error)

        async def announce(message: Message) -> None:
            if self._features and message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Dago-Features"] = ", ".join(self._features)
            await send(message)

        await app(scope, receive, announce)


def _mount(prefix: str, routes: Sequence[BaseRoute]) -> Mount:
    return Mount(prefix, Router(routes, redirect_slashes=False))


async def _failed(request: Request, error: Exception) -> Response:
    return failure(request.scope["path"], error)
