"""Errors as HTTP replies."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from dago_cli.core import errors
from dago_cli.server.bodies import Reply, invalid, invalid_field
from dago_cli.service.access import TooManyRunsError
from dago_cli.wire.errors import write_error

log = logging.getLogger(__name__)

_STATUSES: Mapping[type[errors.DagoError], int] = {
    errors.UsageError: 400,
    errors.AuthError: 403,
    errors.NotFoundError: 404,
    errors.NoHistoryError: 404,
    errors.ConflictError: 409,
    errors.RefusedError: 409,
    errors.UnsupportedError: 422,
    errors.WorkspaceError: 503,  # the database's failures
    errors.DagoError: 422,
}


class Error(BaseModel):
    """`code` is a stable word, `hint` says what to do next, and `type` is the Python class."""

    code: str
    message: str
    hint: str | None
    type: str
    details: dict[str, Any]


class ErrorReply(BaseModel):
    error: Error


def error_reply(cause: Exception) -> Response:
    error = as_error(cause)
    status = status_of(error)
    return Reply({"error": write_error(error)}, status, headers_of(cause, status))


def headers_of(cause: Exception, status: int) -> dict[str, str]:
    headers = dict(cause.headers or {}) if isinstance(cause, HTTPException) else {}
    if status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if isinstance(cause, TooManyRunsError):
        headers["Retry-After"] = str(cause.retry_after)
    return headers


def status_of(error: errors.DagoError) -> int:
    """A 5xx always means that the server or its database failed."""
    status = error.status if isinstance(error, errors.WorkspaceError) else None
    if status == 502:  # an MCP server failed
        return 424
    return status or next(status for kind, status in _STATUSES.items() if isinstance(error, kind))


def as_error(cause: Exception) -> errors.DagoError:
    """What the caller is told about an exception."""
    if isinstance(cause, errors.DagoError):
        return cause
    if isinstance(cause, RequestValidationError):
        first = cause.errors()[0]
        return invalid_field(first["loc"][1:], first)
    if isinstance(cause, ClientDisconnect):
        return invalid("The body was cut off.")
    if isinstance(cause, HTTPException) and cause.status_code == 405:
        return invalid("This route has no such method.", status=405, code="method_not_allowed")
    if isinstance(cause, HTTPException):
        return errors.WorkspaceError(
            "The server has no such route.",
            hint="Check the endpoint, and that dago and the server have the same version.",
            code="no_route",
            status=404,
        )
    # Frames only: the text of an exception may quote a secret from the request.
    name = type(cause).__name__
    log.debug("Traceback of %s:\n%s", name, "".join(traceback.format_tb(cause.__traceback__)))
    return invalid(f"dago serve hit a fault of its own: {name}.", status=500, code="internal")
