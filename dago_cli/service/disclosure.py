"""What an application is told of a run. Operators are told everything."""

from __future__ import annotations

from dataclasses import replace

from dago_cli.core.errors import DagoError, WorkspaceError
from dago_cli.core.runs import FAILED, Answered, Called, Ended, ToolFailed, Update, Waiting
from dago_cli.service.caller import Caller

# The errors that are about the request. Any other may quote a provider or name an address.
_OWN_FAULTS = (400, 401, 403, 404, 409, 413, 429)
_RUN_CODES = (*FAILED, "cancelled", "step_limit")


def shown_event(caller: Caller, run_id: str, event: Update | Ended) -> Update | Ended | None:
    """The event as this caller may see it, or None. The calls that wait are part of `Ended`."""
    if not caller.is_app:
        return event
    match event:
        case Called() | Answered():
            return event if caller.sees_tools else None
        case ToolFailed():
            shown = caller.sees_tools and not event.is_server
            return replace(event, reason="The call failed.") if shown else None
        case Waiting():
            return replace(event, reason="A service that the agent needs is down.")
        case Ended(error=str()):
            code = event.error_code if event.error_code in _RUN_CODES else "run_failed"
            message = f"Run {run_id} ended with the error {code}."
            return replace(event, error=message, error_code=code, why_dropped="")
        case Ended():
            return replace(event, why_dropped="")
    return event


def shown_error(caller: Caller, error: DagoError) -> DagoError:
    """An error of a request as this caller may see it. Hints name commands for operators."""
    if not caller.is_app:
        return error
    status = getattr(error, "status", None)
    if isinstance(error, WorkspaceError) and status in _OWN_FAULTS:
        return type(error)(error.message, code=error.code, status=status)
    message = f"The request failed with the error {error.code}."
    return WorkspaceError(message, code=error.code, status=status or 500)
