"""One error family, grouped by what a caller can do next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal


class DagoError(Exception):
    """Something failed. `message` says what and where, and `hint` what to do next.

    `code` is a stable word for programs. `details` holds more JSON fields for them.
    """

    code = "failed"

    def __init__(
        self,
        message: str,
        *,
        hint: str | None = None,
        code: str | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.code = code or self.code
        self.details = dict(details or {})


class UsageError(DagoError):
    """The arguments make no sense."""

    code = "usage"


class ConfigError(DagoError):
    """The config file, a .env file, a variable or a credential is missing or wrong."""

    code = "config"


class MissingExtraError(DagoError):
    """The feature needs packages that the base install leaves out."""

    code = "missing_extra"
    _INSTALLERS = ("pip install", "pipx install --force", "uv tool install --force")

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs dago's `{extra}` extra, which is not installed.",
            hint="In a clone of dago, install it again with the tool that you used before:\n"
            + "".join(f'    {command} ".[{extra}]"\n' for command in self._INSTALLERS)
            + "If you use updates, then run `dago update --apply`.",
        )


@dataclass(frozen=True)
class Problem:
    """One finding in a project. `path` is relative to the project, with forward slashes."""

    path: str
    message: str
    fix: str
    line: int | None = None
    severity: Literal["error", "warning"] = "error"

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


class ProjectError(DagoError):
    """The project is not valid. `problems` lists every finding, warnings included."""

    code = "invalid_project"

    def __init__(self, message: str, problems: Sequence[Problem], *, hint: str | None = None):
        super().__init__(message, hint=hint, details={"problems": [asdict(p) for p in problems]})
        self.problems = tuple(problems)


class WorkspaceError(DagoError):
    """The workspace did not do what was asked. `status` is the HTTP status, if there was one."""

    code = "workspace"

    def __init__(
        self,
        message: str,
        *,
        hint: str | None = None,
        code: str | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(message, hint=hint, code=code)
        self.status = status


def cannot_run(
    message: str, *, hint: str | None = None, code: str = "cannot_run"
) -> WorkspaceError:
    """The error for an agent that cannot run as it is set up."""
    return WorkspaceError(message, hint=hint, code=code, status=422)


class AuthError(WorkspaceError):
    """The key was rejected, or lacks a permission."""

    code = "auth"


class NotFoundError(WorkspaceError):
    """There is no such agent, server, thread or commit."""

    code = "not_found"


class UnreachableError(WorkspaceError):
    """No usable answer came, and nothing was changed."""

    code = "unreachable"


class OutcomeUnknownError(WorkspaceError):
    """A write was sent and may or may not have been applied. Only a read can tell."""

    code = "outcome_unknown"


class ConflictError(WorkspaceError):
    """Someone else committed first; nothing was changed."""

    code = "stale_commit"


class NoHistoryError(WorkspaceError):
    """The workspace does not give this caller the agent's file history."""

    code = "no_history"


class UnsupportedError(WorkspaceError):
    """The service cannot do this at all. `instead` names the nearest way."""

    code = "unsupported"

    def __init__(self, message: str, *, instead: str) -> None:
        super().__init__(message, hint=instead)


class RefusedError(DagoError):
    """dago stopped in order to protect something."""

    code = "refused"


class OverwriteError(RefusedError):
    """Going on would undo something, so it needs `--overwrite`."""


class DriftError(OverwriteError):
    """The agent holds someone else's work, which going on would overwrite."""

    code = "drift"


class ChecksFailedError(DagoError):
    """The agent failed its checks."""

    code = "checks_failed"


class RunPausedError(DagoError):
    """A run is waiting for a person's approval."""

    code = "paused"


class ModelUnavailableError(DagoError):
    """A run failed because its model stayed rate-limited, down or out of reach."""

    code = "model_unavailable"


class TimeLimitError(DagoError):
    """The time allowed ran out."""

    code = "time_limit"


class LimitError(TimeLimitError):
    """A run met a limit, or was refused at one. For an agent's `limits`, `code` is its name."""


class StepLimitError(LimitError):
    """A run made as many model calls as its caller allowed."""

    code = "step_limit"


class BrokenReplyError(DagoError):
    """A model's reply broke off or could not be read. Asking again may well succeed."""

    code = "broken_reply"


class UnfinishedReplyError(DagoError):
    """A model stopped at its token limit, or refused. Asking again would end the same way."""

    CUT_OFF = code = "cut_off"
    REFUSAL = "model_refused"
