"""The web application: its routes, behind the check of the key."""

from __future__ import annotations

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from dago_cli.core.errors import DagoError
from dago_cli.server.key_check import KeyCheck
from dago_cli.server.protocols import mcp
from dago_cli.server.protocols.openai import chat, listings, responses
from dago_cli.server.protocols.openai.errors import error_reply
from dago_cli.server.routes import (
    agents,
    mcp_servers,
    monitoring,
    operations,
    rollouts,
    runs,
    threads,
)
from dago_cli.server.routing import Route
from dago_cli.server.telemetry import Telemetry
from dago_cli.service.error_causes import cause_of
from dago_cli.service.readiness import Readiness
from dago_cli.service.service import Service
from dago_cli.service.store.keys import KeyStore
from dago_cli.version import __version__

_ROUTERS = (
    agents.router,
    mcp.router,
    mcp_servers.router,
    monitoring.router,
    operations.router,
    rollouts.router,
    runs.router,
    threads.router,
    responses.router,
    chat.router,
    listings.router,
)
ROUTES = [route for router in _ROUTERS for route in router.routes if isinstance(route, Route)]

_FAILURES = (DagoError, RequestValidationError, HTTPException, ClientDisconnect, Exception)


def create_app(
    workspace: Service, *, api_key: str | None, telemetry: Telemetry, loopback_only: bool = False
) -> KeyCheck:
    """`api_key` is an admin key that is not in the database.

    `loopback_only` says that clients know the server by no name but this machine's own.
    """
    app = FastAPI(
        title="dago",
        version=__version__,
        description="Each operation's `x-role` is the least role that a key needs for it.",
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys(_FAILURES, _failed),
        # FastAPI's own telemetry would export the text of requests and of exceptions.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.router.routes.extend(ROUTES)
    app.state.workspace, app.state.telemetry = workspace, telemetry
    app.state.loopback_only = loopback_only
    app.state.readiness = Readiness(workspace)
    open_paths = frozenset(route.path for route in ROUTES if route.role is None)
    return KeyCheck(app, KeyStore(workspace.database), api_key, open_paths, telemetry)


async def _failed(request: Request, error: Exception) -> Response:
    request.state.cause = cause_of(error)
    return error_reply(request, error)
