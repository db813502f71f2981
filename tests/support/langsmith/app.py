"""The Starlette application: which routes there are."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Router

from dago_cli.core.errors import DagoError
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.store.keys import KeyStore
from tests.support.langsmith import (
    agents,
    hub,
    registry,
    runs,
    schedules,
    tasks,
    threads,
)
from tests.support.langsmith.failures import failure
from tests.support.langsmith.gate import Gate

API_ROUTES = (
    *agents.ROUTES,
    *registry.ROUTES,
    *threads.ROUTES,
    *runs.ROUTES,
    *tasks.ROUTES,
    *schedules.ROUTES,
)


def create_app(workspace: LocalWorkspace, *, api_key: str | None, apis: Collection[str]) -> Gate:
    # A self-hosted LangSmith has each route under /api too.
    routes = [_mount(f"{root}/v1/{api}", API_ROUTES) for api in apis for root in ("", "/api")]
    routes += [_mount(f"{root}/v1/platform/hub", hub.DIRECTORY_ROUTES) for root in ("", "/api")]
    routes += [_mount(f"{root}/commits", hub.COMMIT_ROUTES) for root in ("", "/api/v1")]
    app = Starlette(
        routes=routes,
        exception_handlers=dict.fromkeys((DagoError, HTTPException, Exception), _failed),
    )
    app.router.redirect_slashes = False
    app.state.workspace = workspace
    return Gate(app, KeyStore(workspace.database), api_key)


def _mount(prefix: str, routes: Sequence[BaseRoute]) -> Mount:
    return Mount(prefix, Router(routes, redirect_slashes=False))


async def _failed(request: Request, error: Exception) -> Response:
    return failure(request.scope["path"], error)
