"""Errors in OpenAI's form."""

from __future__ import annotations

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from dago_cli.core.documents import Json
from dago_cli.core.errors import DagoError, LimitError, WorkspaceError
from dago_cli.server import errors
from dago_cli.server.bodies import Reply
from dago_cli.service.applications.visibility import shown_error
from dago_cli.wire.runs import RUN_HEADER, Run
from dago_cli.wire.values import PREFIX

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Of a run that gave no answer. Some clients repeat any 5xx or 409, and so would run it again.
_UNANSWERED = 424


class OpenAIError(BaseModel):
    """`param` names a wrong field, and `run_id` a run that gave no answer."""

    message: str
    type: str
    code: str
    param: str | None
    run_id: str | None = None


class OpenAIErrorReply(BaseModel):
    error: OpenAIError


class FieldError(WorkspaceError):
    """A field of the request is wrong, or asks for what dago cannot do. `param` is its place."""

    param: str | None = None


def wrong_field(param: str, fault: str, code: str = "invalid_request") -> FieldError:
    error = FieldError(f"{param} {fault}.", code=code, status=400)
    error.param = param
    return error


def error_reply(request: Request, cause: Exception) -> Response:
    """The error in the form that the clients of the request's path read."""
    path = request.scope["path"]
    if not path.startswith("/v1/") or f"{path}/".startswith(f"{PREFIX}/"):
        return errors.error_reply(cause)
    error, caller = errors.as_error(cause), getattr(request.state, "caller", None)
    shown = shown_error(caller, error) if caller else error
    status = 429 if isinstance(error, LimitError) else errors.status_of(shown)
    headers = errors.headers_of(cause, status)
    if status < 500 and "Retry-After" not in headers:
        headers["x-should-retry"] = "false"
    param = error.param if isinstance(error, FieldError) else None
    return Reply(_body(shown, status, param=param), status, headers)


def failure_of(run: Run) -> DagoError | None:
    """Why a run that has ended gave no answer. It holds only what its caller may see."""
    if run.end is None or run.end.error is None:
        return None
    return DagoError(run.end.error, code=run.end.error_code)


def run_error(run_id: str, error: DagoError) -> Json:
    return _body(error, _UNANSWERED, param=None, run_id=run_id)


def run_error_reply(run_id: str, error: DagoError) -> Response:
    headers = {"x-should-retry": "false", RUN_HEADER: run_id}
    return Reply(run_error(run_id, error), _UNANSWERED, headers)


def _body(error: DagoError, status: int, **more: str | None) -> Json:
    kind = "server_error" if status >= 500 else _TYPES.get(status, "invalid_request_error")
    message = " ".join(filter(None, [error.message, error.hint]))
    return {"error": {"message": message, "type": kind, "code": error.code, **more}}
