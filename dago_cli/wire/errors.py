"""Errors as JSON, so that a client raises what the service raised."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from dago_cli.core import errors
from dago_cli.core.errors import DagoError, Problem, ProjectError, WorkspaceError
from dago_cli.core.hints import suggest

# The reply to a request for one of LangSmith's paths has this header, and the status 410.
DAGO_SERVER_HEADER = "Dago-Server"

_TYPES: Mapping[str, type[DagoError]] = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, DagoError)
}
_COMMAND = re.compile(r"(?<=`)dago ([^`\n]+)(?=`)|(?<=^    )dago (.+)$", re.MULTILINE)


def write_error(error: DagoError) -> dict[str, Any]:
    kind = next(kind for kind in type(error).__mro__ if kind in _TYPES.values())
    return {
        "code": error.code,
        "message": error.message,
        "hint": error.hint,
        "type": kind.__name__,
        "details": error.details,
    }


def read_error(wire: Mapping[str, Any], status: int) -> DagoError:
    """The error, whose suggested commands get the `-w` and `--env` that are in force here.

    Raises LookupError, TypeError or ValueError if it is not one of dago's.
    """
    kind = _TYPES.get(wire["type"], WorkspaceError)
    hint = wire["hint"] and _COMMAND.sub(lambda found: suggest(found[1] or found[2]), wire["hint"])
    # The classes' own constructors differ, and some of them compose the message.
    error = kind.__new__(kind)
    DagoError.__init__(
        error, str(wire["message"]), hint=hint, code=str(wire["code"]), details=wire["details"]
    )
    if isinstance(error, WorkspaceError):
        error.status = status
    if isinstance(error, ProjectError):
        error.problems = tuple(Problem(**found) for found in error.details["problems"])
    return error
