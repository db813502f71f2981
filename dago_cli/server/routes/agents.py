"""The routes of agents, their files and their history."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from fastapi import Query
from pydantic import ConfigDict, Field

from dago_cli.core.deploys import Deploy
from dago_cli.server.bodies import Body
from dago_cli.server.routing import Router, TheCaller, TheWorkspace
from dago_cli.service.agents import AgentService
from dago_cli.wire.agents import (
    MAX_FILES_READ,
    MAX_HEALTHS,
    Agent,
    AgentHealth,
    AgentWrite,
    Content,
    DeployRecord,
    HistoryItem,
    Revision,
)

router = Router("agents")

Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
_HASHES = "^[0-9a-f]{64}(,[0-9a-f]{64})*$"
# Strict validation takes only instances for a dataclass, and no JSON object.
_WITH_DATACLASSES = ConfigDict(strict=False)


class NewAgent(Body):
    """`settings` has the keys of agent.json, with dots. `files` gives each path's SHA-256."""

    model_config = _WITH_DATACLASSES

    settings: dict[str, Any] = Field(default_factory=dict)
    files: dict[str, Sha256 | None] = Field(default_factory=dict)
    contents: tuple[Content, ...] = ()
    record: DeployRecord | None = None

    def as_write(self) -> AgentWrite:
        return AgentWrite(
            settings=self.settings, files=self.files, contents=self.contents, record=self.record
        )


class AgentChange(NewAgent):
    """Null removes a setting or a file. `fingerprint` is that of the agent as it was read."""

    fingerprint: str


class DeployChange(Body):
    model_config = _WITH_DATACLASSES

    fingerprint: str
    deploy: Deploy


class Hashes(Body):
    sha256: list[Sha256]


@router.add("GET", "/agents", "read")
def list_agents(
    workspace: TheWorkspace, name: str | None = None, archived: bool = False
) -> Sequence[Agent]:
    """Every agent, or those whose name holds `name`, the latest changed first."""
    return AgentService(workspace).list(name, archived)


@router.add("POST", "/agents", "deploy", status_code=201)
def create_agent(workspace: TheWorkspace, caller: TheCaller, body: NewAgent) -> Agent:
    """Gives 412 if an agent has the record's deployment id and environment already."""
    return AgentService(workspace, caller.name).create(body.as_write())


@router.add("GET", "/agent-health", "read")
def list_health(
    workspace: TheWorkspace, ids: Annotated[str, Query(max_length=64 * MAX_HEALTHS)]
) -> Sequence[AgentHealth]:
    """Whether these agents can run. `ids` is a list with commas, and unknown ones are left out.

    Each of their MCP servers is asked once, and no model is.
    """
    return AgentService(workspace).healths(ids.split(","), runs_in=Path.cwd())


@router.add("GET", "/agents/{agent_id}/health", "read")
def read_health(workspace: TheWorkspace, agent_id: str) -> AgentHealth:
    return AgentService(workspace).health(agent_id, runs_in=Path.cwd())


@router.add("GET", "/agents/{agent_id}", "read")
def read_agent(workspace: TheWorkspace, agent_id: str, known: str | None = None) -> Agent:
    """`files` is left out if `known` is the agent's `files_digest`."""
    return AgentService(workspace).get(agent_id, known)


@router.add("PATCH", "/agents/{agent_id}", "deploy")
def update_agent(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, body: AgentChange
) -> Agent:
    """Change settings and files at once. Gives 412 if the agent has another fingerprint."""
    return AgentService(workspace, caller.name).update(agent_id, body.fingerprint, body.as_write())


@router.add("DELETE", "/agents/{agent_id}", "deploy")
def delete_agent(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, only_unused: bool = False
) -> None:
    """Its threads go too. `only_unused` gives 412 unless it is as its first deploy left it."""
    AgentService(workspace, caller.name).delete(agent_id, only_unused)


@router.add("PUT", "/agents/{agent_id}/latest-deploy", "deploy")
def amend_deploy(
    workspace: TheWorkspace, caller: TheCaller, agent_id: str, body: DeployChange
) -> Agent:
    """Replace the latest entry of the agent's log, as when its checks have ended."""
    service = AgentService(workspace, caller.name)
    return service.amend_deploy(agent_id, body.fingerprint, body.deploy)


@router.add("GET", "/agents/{agent_id}/files", "read")
def read_files(
    workspace: TheWorkspace,
    agent_id: str,
    sha256: Annotated[str, Query(pattern=_HASHES, max_length=65 * MAX_FILES_READ)],
) -> Sequence[Content]:
    """The contents of files that the agent has or once had. `sha256` is a list with commas."""
    contents = AgentService(workspace).contents(agent_id, sha256.split(","))
    return [Content.of(sha, content) for sha, content in contents.items()]


@router.add("POST", "/files/missing", "deploy")
def find_missing_files(workspace: TheWorkspace, body: Hashes) -> Sequence[str]:
    """Those of the contents that a write would have to bring. It changes nothing."""
    return AgentService(workspace).missing(body.sha256)


@router.add("GET", "/agents/{agent_id}/history", "read")
def read_history(
    workspace: TheWorkspace,
    agent_id: str,
    limit: Annotated[int | None, Query(ge=1)] = None,
) -> Sequence[HistoryItem]:
    """Deploys and edits, newest first: all among the last 1,000 writes, or at least `limit`."""
    return AgentService(workspace).history(agent_id, limit)


@router.add("GET", "/agents/{agent_id}/revisions/{revision}", "read")
def read_revision(workspace: TheWorkspace, agent_id: str, revision: str) -> Revision:
    """The settings and the list of files at a revision from the history."""
    return AgentService(workspace).revision(agent_id, revision)
