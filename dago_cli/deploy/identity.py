"""What marks a remote agent as this project's."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from dago_cli.core import fields
from dago_cli.core.agent import AgentSummary
from dago_cli.core.errors import DagoError, RefusedError
from dago_cli.core.target import Target
from dago_cli.project.model import ProjectRef


@dataclass(frozen=True)
class Identity:
    deployment_id: str
    environment: str | None
    endpoint: str
    workspace_id: str | None = None

    @cached_property
    def key(self) -> str:
        """The Go dago's deployment key, by which it finds the agent."""
        scoped = ":".join(filter(None, (self.deployment_id, self.environment)))
        return go_hash({"endpoint": self.endpoint, "identity": scoped, "version": "1"})[:32]

    @property
    def flag(self) -> str:
        return env_flag(self.environment)

    @property
    def markers(self) -> dict[str, str]:
        markers = {fields.DEPLOYMENT_ID: self.deployment_id, fields.DEPLOYMENT_KEY: self.key}
        return markers | ({fields.ENVIRONMENT: self.environment} if self.environment else {})

    def is_on(self, agent: AgentSummary) -> bool:
        marks = agent.settings
        if not marks.get(fields.DEPLOYMENT_ID):
            return marks.get(fields.DEPLOYMENT_KEY) == self.key
        carried = (marks[fields.DEPLOYMENT_ID], marks.get(fields.ENVIRONMENT) or None)
        return carried == (self.deployment_id, self.environment)

    def carriers(self, agents: Iterable[AgentSummary]) -> list[AgentSummary]:
        """The agents that carry this identity, the one that every machine picks first."""
        distinct = {agent.id: agent for agent in agents if self.is_on(agent)}
        return sorted(distinct.values(), key=_seniority)


def identify(ref: ProjectRef, target: Target) -> Identity:
    """The project's identity in this workspace, if it is one that the project may use."""
    if ref.deployment_id is None:
        raise missing_id()
    guard_workspace(ref, target)
    return Identity(ref.deployment_id, ref.env, target.endpoint, target.workspace_id)


def missing_id() -> DagoError:
    return DagoError(
        "agent.json has no extras.dago_deployment_id, which is how dago finds its agent.",
        hint="Run `dago adopt` to add one, or `dago adopt AGENT` to take over an agent too.",
        code="no_deployment_id",
    )


def guard_workspace(ref: ProjectRef, target: Target) -> None:
    expected = ref.environment.workspace_id if ref.environment else None
    if expected is None or expected.lower() == (target.workspace_id or "").lower():
        return
    actual = f"this is {target.workspace_id}" if target.workspace_id else "no workspace id is set"
    raise RefusedError(
        f"dago.toml keeps the environment {ref.env} to workspace {expected}, but "
        f"{'this is the local one' if target.is_local else actual}.",
        hint="Choose that workspace with -w, or set LANGSMITH_WORKSPACE_ID to its id.",
        code="wrong_workspace",
    )


def env_flag(env: str | None) -> str:
    """For a command in a hint, which without it would act on another agent."""
    return f" --env {env}" if env else ""


def is_marked(agent: AgentSummary) -> bool:
    """Whether any project has claimed the agent."""
    return any(agent.settings.get(key) for key in (fields.DEPLOYMENT_ID, fields.DEPLOYMENT_KEY))


def go_hash(document: Mapping[str, str]) -> str:
    """SHA-256 of the compact JSON as Go writes it: UTF-8, with HTML's characters escaped."""
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    for character in "<>&\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _seniority(agent: AgentSummary) -> tuple[bool, float, str]:
    created = agent.created_at.timestamp() if agent.created_at else float("inf")
    return agent.archived, created, agent.id
