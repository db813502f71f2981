"""Errors as the APIs spell them."""

from __future__ import annotations

import logging
import re
import traceback
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from dago_cli.core import errors
from tests.support.langsmith.bodies import invalid
from tests.support.langsmith.calls import Reply

log = logging.getLogger(__name__)

_MCP_ROUTE = re.compile(r"(/api)?/v1/\w+/(mcp|auth-sessions)")
_STATUSES: Mapping[type[errors.DagoError], int] = {
    errors.UsageError: 400,
    errors.AuthError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.RefusedError: 409,
    errors.ProjectError: 422,
    errors.ConfigError: 422,
    errors.MissingExtraError: 501,
    errors.UnreachableError: 502,
    errors.TimeLimitError: 504,
}


def failure(path: str, cause: Exception) -> Response:
    error = _explained(cause)
    status = error.status if isinstance(error, errors.WorkspaceError) else None
    if _MCP_ROUTE.match(path):
        return Reply({"error": error.code, "detail": error.message}, status or 503)
    status = status or next((s for kind, s in _STATUSES.items() if isinstance(error, kind)), 500)
    stale = isinstance(error, errors.ConflictError) and status == 409
    code = "stale_parent_commit" if stale else error.code
    body = {"type": "about:blank", "code": code, "detail": error.message, "status": status}
    return Reply(body, status)


def _explained(cause: Exception) -> errors.DagoError:
    if isinstance(cause, errors.DagoError):
        return cause
    if isinstance(cause, ClientDisconnect):
        return invalid("The body was cut off.")
    if isinstance(cause, HTTPException) and cause.status_code == 405:
        return invalid("This route has no such method.", status=405, code="method_not_allowed")
    if isinstance(cause, HTTPException):
        return invalid("There is no such route.", status=404, code="route_not_found")
    # Frames only: the text of an exception may quote a secret from the request.
    name = type(cause).__name__
    log.debug("Traceback of %s:\n%s", name, "".join(traceback.format_tb(cause.__traceback__)))
    return invalid(f"dago serve hit a fault of its own: {name}.", status=500, code="internal")
