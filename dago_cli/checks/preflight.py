"""Finding out, before a deploy writes, whether its checks could run at all."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.checks.grade import Grader
from dago_cli.checks.model import Check
from dago_cli.checks.names import name_problems
from dago_cli.checks.placement import Substitute, substitutes
from dago_cli.core.errors import ChecksFailedError, DagoError
from dago_cli.project.model import Project
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace


def require_runnable(
    project: Project,
    checks: Sequence[Check],
    workspace: Workspace,
    *,
    warn: Warn = lambda message: None,
) -> dict[str, Substitute]:
    """Raise ChecksFailedError for whatever is known to stop the checks. Nothing is written.

    Gives the drafts for the checks that need one.
    """
    if problems := name_problems(checks, project.spec):
        raise _refusal("\n".join(f"{problem.message} {problem.fix}" for problem in problems), None)
    lowered = workspace.agents.lower(project.spec, None).spec
    drafts = substitutes(checks, project, workspace, warn, deployed=lowered, draft=project.spec)
    try:
        for substitute in drafts.values():
            if isinstance(substitute.draft, DagoError):
                raise substitute.draft
        if len(drafts) < len(checks):
            workspace.runs.for_project(project.root, warn=warn).require_runnable(project.spec)
        if graded := next((check for check in checks if check.is_graded), None):
            Grader(graded, project.spec, warn)
    except DagoError as error:
        raise _refusal(error.message, error.hint) from error
    return drafts


def _refusal(reason: str, hint: str | None) -> ChecksFailedError:
    return ChecksFailedError(
        f"The checks cannot pass, so nothing was deployed.\n{reason}",
        hint=hint,
        details={"checks": [], "restored": False},
    )
