"""The routes that a load balancer and Prometheus ask."""

from __future__ import annotations

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import Response

from tests.support.langsmith.calls import Call, Endpoint, Reply


class _Liveness(Endpoint):
    """It takes no worker thread, since all of them may be waiting for the database."""

    async def _respond(self, request: Request) -> Response:
        return self._answer(request, b"")


class _Readiness(Endpoint):
    """It takes no worker thread either."""

    async def _respond(self, request: Request) -> Response:
        request.state.cause = await request.app.state.readiness.problem()
        return self._answer(request, b"")


def health(call: Call) -> object:
    return {"status": "ok"}


def readiness(call: Call) -> object:
    # The cause goes to the log only, since this route takes no key.
    return Reply({"status": "not ready"}, 503) if call.request.state.cause else {"status": "ok"}


def metrics(call: Call) -> object:
    text = generate_latest(call.request.app.state.telemetry.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


ROUTES = (
    _Liveness("GET", "/healthz", health, None),
    _Readiness("GET", "/readyz", readiness, None),
    Endpoint("GET", "/metrics", metrics, "read"),
)
OPEN_PATHS = frozenset(route.path for route in ROUTES if route.role is None)
