"""From a request to its response: the key, the route, and errors as the APIs spell them."""

from __future__ import annotations

import hmac
import logging
import traceback
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from dago_cli.core import errors
from dago_cli.server import agent_routes, hub_routes, registry_routes, run_routes
from dago_cli.server.messages import Unreadable
from dago_cli.server.routing import Request, Response, Route, error_response, invalid

log = logging.getLogger(__name__)

API_ROUTES = (*agent_routes.ROUTES, *registry_routes.ROUTES, *run_routes.ROUTES)

_STATUSES: Mapping[type[errors.DagoError], int] = {
    errors.UsageError: 400,
    errors.AuthError: 403,
    errors.NotFoundError: 404,
    errors.StaleCommitError: 409,
    errors.RefusedError: 409,
    errors.ProjectError: 422,
    errors.ConfigError: 422,
    errors.MissingExtraError: 501,
    errors.UnreachableError: 502,
    errors.TimeLimitError: 504,
}


def has_key(headers: Mapping[str, str], api_key: str) -> bool:
    return hmac.compare_digest(headers.get("x-api-key", "").encode(), api_key.encode())


def respond(request: Request, *, api_key: str, apis: Collection[str]) -> Response:
    """Answer any request. It never raises."""
    try:
        if not has_key(request.headers, api_key):
            raise invalid("The X-Api-Key is missing or wrong.", status=401, code="unauthorized")
        response = _dispatch(request, apis)
    except errors.DagoError as error:
        response = _failure(request, error)
    except Exception as cause:
        # Frames only: the text of an exception may quote a secret from the request.
        name = type(cause).__name__
        log.debug("Traceback of %s:\n%s", name, "".join(traceback.format_tb(cause.__traceback__)))
        response = error_response(500, "internal", f"dago serve hit a fault of its own: {name}.")
    log.debug("%s %s %d", request.method, request.path, response.status)
    return response


def _dispatch(request: Request, apis: Collection[str]) -> Response:
    routes: Sequence[Route] = hub_routes.ROUTES
    if request.api:
        routes = API_ROUTES if request.api in apis else ()
    parts = request.route.split("/")
    found = [(route, params) for route in routes if (params := _match(route, parts)) is not None]
    if not found:
        raise invalid("There is no such route.", status=404, code="route_not_found")
    # The fewest placeholders win, so that /threads/count is no thread's id.
    for route, params in sorted(found, key=lambda pair: len(pair[1])):
        if route.method == request.method:
            return route.handler(replace(request, params=params, body=_body(request)))
    raise invalid(f"This route has no {request.method}.", status=405, code="method_not_allowed")


def _match(route: Route, parts: Sequence[str]) -> dict[str, str] | None:
    pattern = route.path.split("/")
    if len(pattern) != len(parts):
        return None
    params = {}
    for expected, part in zip(pattern, parts, strict=True):
        if expected.startswith("{") and part:
            params[expected[1:-1]] = part
        elif expected != part:
            return None
    return params


def _body(request: Request) -> object:
    if isinstance(request.body, Unreadable):
        raise invalid(request.body.detail, status=request.body.status)
    if request.method not in ("POST", "PATCH"):
        return None
    if not isinstance(request.body, dict | None):
        raise invalid("The body must be a JSON object.")
    return request.body or {}


def _failure(request: Request, error: errors.DagoError) -> Response:
    status = error.status if isinstance(error, errors.WorkspaceError) else None
    status = status or next((s for kind, s in _STATUSES.items() if isinstance(error, kind)), 500)
    code = "stale_parent_commit" if isinstance(error, errors.StaleCommitError) else error.code
    if request.route.startswith("/mcp"):
        return Response({"error": code, "detail": error.message}, status)
    return error_response(status, code, error.message)
