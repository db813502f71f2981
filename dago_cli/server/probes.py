"""The routes that a load balancer and Prometheus ask."""

from __future__ import annotations

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import Response

from dago_cli.core.errors import DagoError
from dago_cli.server.calls import Call, Endpoint, Reply


class _Liveness(Endpoint):
    """It takes no worker thread, since all of them may be waiting for the database."""

    async def _respond(self, request: Request) -> Response:
        return self._answer(request, b"")


def health(call: Call) -> object:
    return {"status": "ok"}


def readiness(call: Call) -> object:
    try:
        call.workspace.database.ping()
    except DagoError:  # its message names the database, and this route takes no key
        return Reply({"status": "no database"}, 503)
    return {"status": "ok"}


def metrics(call: Call) -> object:
    text = generate_latest(call.request.app.state.telemetry.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


ROUTES = (
    _Liveness("GET", "/healthz", health, None),
    Endpoint("GET", "/readyz", readiness, None),
    Endpoint("GET", "/metrics", metrics, "read"),
)
OPEN_PATHS = frozenset(route.path for route in ROUTES if route.role is None)
