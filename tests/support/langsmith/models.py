"""What each API takes in the body of an agent's create or PATCH."""

from __future__ import annotations

from typing import Any, Literal

from tests.support.langsmith.bodies import Body


class FileEntry(Body):
    type: Literal["file", "skill"] = "file"
    content: str = ""
    encoding: Literal["utf-8", "base64"] = "utf-8"
    repo_handle: str = ""


class _Tool(Body):
    name: str = ""
    mcp_server_url: str = ""
    mcp_server_name: str = ""
    display_name: str = ""


class _FleetTools(Body):
    tools: list[_Tool | str] | None = None
    interrupt_config: dict[str, Any] | None = None


class _DeepTools(Body):
    tools: list[_Tool] | None = None
    interrupt_config: dict[str, bool] | None = None


class _Sandbox(Body):
    scope: Literal["thread", "agent"] | None = None
    snapshot_id: str = ""
    policy_ids: list[str] | None = None
    idle_ttl_seconds: int = 0
    delete_after_stop_seconds: int = 0


class _FleetSandbox(_Sandbox):
    sandbox_id: str = ""


class _Backend(Body):
    type: Literal["state", "sandbox"] | None = None
    sandbox_config: _Sandbox | None = None


class _Computer(Body):
    id: str


class _FleetBackend(Body):
    type: Literal["state", "sandbox", "computer_environment"] | None = None
    computer_environment: _Computer | None = None
    sandbox_config: _FleetSandbox | None = None


class _Users(Body):
    read: list[str] | None = None
    run: list[str] | None = None
    update: list[str] | None = None


class _FleetUsers(_Users):
    write: list[str] | None = None


class _Permissions(Body):
    identity: Literal["personal", "shared"] | None = None
    visibility: Literal["tenant", "user"] | None = None
    tenant_access_level: Literal["read", "run", "write"] | None = None
    shared_users: _Users | None = None


class _FleetPermissions(_Permissions):
    shared_users: _FleetUsers | None = None


class _FleetModel(Body):
    id: str = ""


class _DeepModel(Body):
    model_id: str = ""


class _Runtime(Body):
    model: _DeepModel | None = None


class _Described(Body):
    name: str = ""
    description: str = ""
    instructions: str = ""


class _FleetSubagent(_Described):
    system_prompt: str = ""
    model: _FleetModel | None = None
    tools: _FleetTools | None = None


class _DeepSubagent(_Described):
    model_id: str = ""
    tools: _DeepTools | None = None


class _InlineSkill(_Described):
    type: Literal["inline"] = "inline"
    files: dict[str, str] | None = None


class _AgentBody(Body):
    name: str = ""
    description: str = ""
    extras: dict[str, Any] | None = None
    configurable: dict[str, Any] | None = None
    system_prompt: str = ""
    files: dict[str, FileEntry] | None = None
    deleted_paths: list[str] | None = None


class _FleetAgent(_AgentBody):
    backend: _FleetBackend | None = None
    permissions: _FleetPermissions | None = None
    model: _FleetModel | None = None
    display: dict[str, Any] | None = None
    options: dict[str, Any] | None = None
    tools: _FleetTools | None = None
    subagents: list[_FleetSubagent] | None = None
    remove_file_paths: list[str] | None = None


class _DeepAgent(_AgentBody):
    backend: _Backend | None = None
    permissions: _Permissions | None = None
    runtime: _Runtime | None = None
    instructions: str = ""
    tools: _DeepTools | None = None
    subagents: list[_DeepSubagent] | None = None
    skills: list[_InlineSkill] | None = None


AGENT_BODIES: dict[str, type[Body]] = {"fleet": _FleetAgent, "deepagents": _DeepAgent}
