"""The one mapping from outcomes to exit codes."""

from __future__ import annotations

from collections.abc import Iterable

from dago_cli.core import errors

DONE = 0
FAILED = 1
USAGE = 2
CHANGES = 3
REFUSED = 4
CHECKS_FAILED = 5
PAUSED = 6
TIME_LIMIT = 124
INTERRUPTED = 130

_BY_ERROR = (
    (errors.UsageError, USAGE),
    (errors.RefusedError, REFUSED),
    (errors.ChecksFailedError, CHECKS_FAILED),
    (errors.RunPausedError, PAUSED),
    (errors.TimeLimitError, TIME_LIMIT),
)


def exit_code(error: errors.DagoError) -> int:
    return next((code for kind, code in _BY_ERROR if isinstance(error, kind)), FAILED)


def worst(codes: Iterable[int]) -> int:
    """The exit code for several agents."""
    seen = set(codes) - {DONE}
    for mild in ({CHANGES}, {CHANGES, REFUSED}, {CHANGES, REFUSED, CHECKS_FAILED}):
        if seen <= mild:
            return max(seen, default=DONE)
    return FAILED
