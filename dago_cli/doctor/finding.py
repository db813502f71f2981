"""What a check reports, and running a check so that it cannot hide the others."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from dago_cli.core.errors import DagoError
from dago_cli.system.tasks import within

CHECK_SECONDS = 15.0


@dataclass(frozen=True)
class Finding:
    """A check's result. `check` is a stable word, and every status but `ok` has a `fix`."""

    check: str
    status: Literal["ok", "skip", "warn", "fail"]
    message: str
    fix: str | None = None


def ok(check: str, message: str) -> Finding:
    return Finding(check, "ok", message)


def skip(check: str, message: str, fix: str) -> Finding:
    return Finding(check, "skip", message, fix)


def warn(check: str, message: str, fix: str) -> Finding:
    return Finding(check, "warn", message, fix)


def fail(check: str, message: str, fix: str) -> Finding:
    return Finding(check, "fail", message, fix)


def failure(check: str, error: DagoError) -> Finding:
    return fail(check, error.message, error.hint or "Mend that, then run this again.")


def run_check(name: str, check: Callable[[], Iterable[Finding]]) -> list[Finding]:
    """The check's findings. If it raises or takes too long, that is its last one."""
    found: list[Finding] = []

    def gather() -> None:
        for finding in check():
            found.append(finding)  # one by one, so that those before a fault are kept

    try:
        within(CHECK_SECONDS, gather)
    except DagoError as error:
        return [*found, failure(name, error)]
    except TimeoutError:
        message = f"There was no answer within {CHECK_SECONDS:g} s."
        return [*found, fail(name, message, "Check that it is running, unlocked and reachable.")]
    except OSError as error:
        return [*found, fail(name, str(error), "Check that it exists and that you may use it.")]
    except Exception as error:
        # Its text is left out, because it could quote anything.
        message = f"dago hit a fault of its own: {type(error).__name__}."
        return [*found, fail(name, message, "Report this output to dago's maintainers.")]
    return found
