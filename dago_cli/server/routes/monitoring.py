"""The routes that a load balancer and Prometheus ask, and the description of the API."""

from __future__ import annotations

from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from dago_cli.server.bodies import Reply
from dago_cli.server.routes.runs import event_schemas
from dago_cli.server.routing import Router

router = Router("monitoring", prefix="")


# Both probes are async, since every worker thread may be waiting for the database.
@router.add("GET", "/healthz", None)
async def check_liveness() -> dict[str, str]:
    """Answers while the process lives."""
    return {"status": "ok"}


@router.add("GET", "/readyz", None)
async def check_readiness(request: Request) -> Response:
    """503 while the server cannot do its work. The cause is in its log."""
    request.state.cause = await request.app.state.readiness.problem()
    return Reply({"status": "not ready"}, 503) if request.state.cause else Reply({"status": "ok"})


@router.add("GET", "/metrics", "read", response_class=PlainTextResponse)
def read_metrics(request: Request) -> Response:
    """Metrics in Prometheus's text format."""
    text = generate_latest(request.app.state.telemetry.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@router.add("GET", "/openapi.json", None)
def describe_api(request: Request) -> dict[str, Any]:
    """This document."""
    document: dict[str, Any] = request.app.openapi()
    document["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    if "Event" not in (schemas := document["components"]["schemas"]):
        schemas |= event_schemas()
    return document
