"""Finding out, before a deploy writes, whether its checks could run at all."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dago_cli.checks.grade import Grader
from dago_cli.checks.model import Check
from dago_cli.checks.names import name_problems
from dago_cli.core.errors import ChecksFailedError, DagoError
from dago_cli.project.model import Project
from dago_cli.workspace.base import Workspace


def require_runnable(
    project: Project,
    checks: Sequence[Check],
    workspace: Workspace,
    *,
    warn: Callable[[str], None] = lambda message: None,
) -> None:
    """Raise ChecksFailedError for whatever is known to stop the checks. Nothing is written."""
    real = [check for check in checks if not check.needs_draft]
    if checks and not real:
        warn(f"Every check of {project.name} has mocks and is skipped, so only health counts.")
    if problems := name_problems(real, project.spec):
        raise _refusal("\n".join(f"{problem.message} {problem.fix}" for problem in problems), None)
    try:
        if real:
            workspace.runs.for_project(project.root, warn=warn).require_runnable(project.spec)
        if graded := next((check for check in real if check.is_graded), None):
            Grader(graded, project.spec, warn)
    except DagoError as error:
        raise _refusal(error.message, error.hint) from error


def _refusal(reason: str, hint: str | None) -> ChecksFailedError:
    return ChecksFailedError(
        f"The checks cannot pass, so nothing was deployed.\n{reason}",
        hint=hint,
        details={"checks": [], "restored": False},
    )
