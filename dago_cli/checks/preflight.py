"""What is settled before checks run: which need a draft, and whether they can run at all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from dago_cli.checks.draft import Draft
from dago_cli.checks.model import Check
from dago_cli.checks.tool_names import name_problems
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import ChecksFailedError, DagoError
from dago_cli.core.fields import effective
from dago_cli.core.gates import tool_access
from dago_cli.core.monitors import Monitor
from dago_cli.core.runs import DELEGATE, ToolCall
from dago_cli.judging.grade import Grader
from dago_cli.project.model import Project, ProjectRef
from dago_cli.runtime.blueprint import grants_of
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace

# A service's own tools that do more than read. No gate can be put on them.
_OWN_TOOLS = frozenset({"write_file", "edit_file", "delete", DELEGATE})


class Substitute(NamedTuple):
    """The draft that runs a check in the deployed agent's place, or why there is none."""

    draft: Draft | DagoError
    note: str


def substitutes(
    checks: Sequence[Check],
    ref: ProjectRef,
    workspace: Workspace,
    warn: Warn,
    *,
    deployed: AgentSpec,
    draft: AgentSpec,
) -> dict[str, Substitute]:
    """A draft for each check, by name, that the `deployed` agent cannot run in this workspace."""
    reasons = {c.name: reason for c in checks if (reason := _why_draft(c, deployed, workspace))}
    if not reasons:
        return {}
    try:
        runs = Draft(ref, draft, warn, feign_shell=True)
    except DagoError as error:
        return {name: Substitute(_missing(name, why, error), "") for name, why in reasons.items()}
    return {
        name: Substitute(runs, f"It ran as a draft, because {why}.")
        for name, why in reasons.items()
    }


def _why_draft(check: Check, spec: AgentSpec, workspace: Workspace) -> str | None:
    if check.has_mocks:
        return "it has mocks"
    forbidden = {pattern.name for turn in check.turns for pattern in turn.never_calls}
    if not forbidden:
        return None
    inherit = workspace.agents.capabilities.subagents_inherit
    ungated = {
        grant.name
        for access in tool_access(spec.files, inherit=inherit).values()
        for grant in grants_of(access.tools)
        if any(map(ToolCall(grant.alias, {}).is_to, forbidden))
        and not access.gate(grant.name, grant.url)
    }
    own = _OWN_TOOLS
    if effective(spec.settings, "backend.type") != "state":
        own |= {"execute"}
    unstoppable = ungated | (forbidden & own)
    if not unstoppable or workspace.runs.can_hold_back():
        return None
    return f"this workspace would really call {', '.join(sorted(unstoppable))}, for want of a gate"


def _missing(name: str, why: str, error: DagoError) -> DagoError:
    message = f'Check "{name}" must run as a draft, because {why}. {error.message}'
    return DagoError(message, hint=error.hint, code=error.code)


def require_runnable(
    project: Project,
    checks: Sequence[Check],
    workspace: Workspace,
    monitors: Sequence[Monitor] = (),
    *,
    warn: Warn = lambda message: None,
    drafts: bool = True,
) -> dict[str, Substitute]:
    """Raise ChecksFailedError for whatever is known to stop the checks. Nothing is written.

    Gives the drafts for the checks that need one. A candidate needs no `drafts`.
    """
    if problems := name_problems(checks, project.spec, monitors):
        raise _refusal("\n".join(f"{problem.message} {problem.fix}" for problem in problems), None)
    found = {}
    if drafts:
        lowered = workspace.agents.lower(project.spec, None).spec
        found = substitutes(checks, project, workspace, warn, deployed=lowered, draft=project.spec)
    try:
        for substitute in found.values():
            if isinstance(substitute.draft, DagoError):
                raise substitute.draft
        if len(found) < len(checks):
            workspace.runs.for_project(project.root, warn=warn).require_runnable(project.spec)
        if graded := next((check for check in checks if check.is_graded), None):
            grader_for(graded, project.spec, warn)
    except DagoError as error:
        raise _refusal(error.message, error.hint) from error
    return found


def grader_for(check: Check, spec: AgentSpec, warn: Warn) -> Grader:
    return Grader(check.grader or spec.settings.get("model"), check.folder, warn)


def _refusal(reason: str, hint: str | None) -> ChecksFailedError:
    return ChecksFailedError(
        f"The checks cannot pass, so nothing was deployed.\n{reason}",
        hint=hint,
        details={"checks": [], "restored": False},
    )
