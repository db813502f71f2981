"""What an application is told of a run. Operators are told everything."""

from __future__ import annotations

from dataclasses import replace

from dago_cli.core import limits
from dago_cli.core.errors import DagoError, LimitError, UsageError, WorkspaceError
from dago_cli.core.runs import FAILED, Answered, Called, Ended, Thread, ToolFailed, Update, Waiting
from dago_cli.core.thread_files import FILE_REFUSED, HARNESS_FOLDERS, HARNESS_ROOT
from dago_cli.core.threads import Entry
from dago_cli.service.caller import Caller

# The errors that are about the request. Any other may quote a provider or name an address.
_OWN_FAULTS = (400, 401, 403, 404, 409, 413, 429)
_RUN_CODES = (*FAILED, "cancelled", "step_limit", *limits.NAMES)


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
        case Ended():
            return shown_end(caller, run_id, event)
    return event


def shown_end(caller: Caller, run_id: str, end: Ended) -> Ended:
    if not caller.is_app or end.error is None:
        return end
    code = end.error_code if end.error_code in _RUN_CODES else "run_failed"
    message = f"Run {run_id} ended with the error {code}."
    return replace(end, error=message, error_code=code, error_hint=None)


def shown_thread(caller: Caller, thread: Thread) -> Thread:
    """An application learns a thread's status and what waits, and the rest from its runs."""
    return replace(thread, turn=None, error=None) if caller.is_app else thread


def shown_entry(caller: Caller, entry: Entry) -> Entry | None:
    """A transcript's entry as this caller may see it, or None. It names no operator."""
    if not caller.is_app:
        return entry
    if entry.kind in ("call", "result") and caller.sees_tools:
        return replace(entry, text="The call failed.") if entry.failed else entry
    if entry.kind in ("prompt", "reply") and not entry.subagent:
        return replace(entry, by=None)
    return None


def is_shown_file(path: str) -> bool:
    """Whether a thread's file is offered to an application."""
    return not path.startswith((*HARNESS_FOLDERS, f"{HARNESS_ROOT}/"))


def shown_error(caller: Caller, error: DagoError) -> DagoError:
    """An error of a request as this caller may see it. Hints name commands for operators."""
    if not caller.is_app:
        return error
    if isinstance(error, UsageError):
        return UsageError(error.message, code=error.code)
    if isinstance(error, LimitError):  # its message says what the operators spend
        return WorkspaceError("The agent has reached a limit.", code=error.code, status=429)
    status = getattr(error, "status", None)
    if isinstance(error, WorkspaceError) and (status in _OWN_FAULTS or error.code == FILE_REFUSED):
        return type(error)(error.message, code=error.code, status=status)
    message = f"The request failed with the error {error.code}."
    return WorkspaceError(message, code=error.code, status=status or 500)
