"""Claude Managed Agents, as the `Provider` protocol sees it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import Problem, ProjectError
from dago_cli.core.identity import Mark
from dago_cli.core.target import Target
from dago_cli.providers.claude.api import base_url
from dago_cli.providers.claude.refusals import find_problems
from dago_cli.providers.claude.stamp import extras_in
from dago_cli.providers.claude.team import Member, team_of
from dago_cli.providers.claude.wire import AgentPin, Content, SkillPin, write_content
from dago_cli.providers.claude.workspace import ClaudeWorkspace
from dago_cli.workspace.base import Workspace

if TYPE_CHECKING:
    import httpx

    from dago_cli.workspace.probes import Probes, Scratch


def connect(target: Target, transport: httpx.BaseTransport | None) -> Workspace:
    return ClaudeWorkspace(target, transport)


def problems(spec: AgentSpec) -> Sequence[Problem]:
    return find_problems(spec)


def create_request(spec: AgentSpec, mark: Mark, target: Target) -> dict[str, Any]:
    """What a new agent would be sent. Ids are not known yet, so pins are in angle brackets."""
    if errors := [problem for problem in find_problems(spec) if problem.severity == "error"]:
        raise ProjectError("Claude would refuse this project.", errors)
    team = team_of(spec)

    def body(member: Member, subagents: Sequence[str] = ()) -> dict[str, Any]:
        skills = tuple(SkillPin(f"<{name}>", "<its first version>") for name in member.skills)
        roster = tuple(AgentPin(f"<{name}>", 1) for name in subagents)
        return write_content(Content(member.role, skills, roster))

    markers = {fields.DEPLOYMENT_ID: mark.deployment_id, fields.ENVIRONMENT: mark.environment}
    metadata = {key: v for key, v in extras_in({**spec.settings, **markers}).items() if v}
    return {
        "agent_payload": body(team.lead, list(team.subagents)) | {"metadata": metadata},
        "subagent_payloads": {name: body(member) for name, member in team.subagents.items()},
        "skills": {
            name: [f"{name}/{path}" for path in files]
            for member in team.members.values()
            for name, files in member.skills.items()
        },
    }


def reach(target: Target) -> str | None:
    return base_url(target) + "/agents"


def probes(workspace: Workspace, scratch: Scratch) -> Probes:
    from dago_cli.providers.claude.probes import Prober

    assert isinstance(workspace, ClaudeWorkspace)
    return Prober(workspace.client, scratch).probes()
