"""LangSmith, as the `Provider` protocol sees it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import Problem
from dago_cli.core.identity import Mark
from dago_cli.core.target import Target
from dago_cli.manifest.trees import file_entry
from dago_cli.providers.langsmith.routes import candidates, expire, note_file
from dago_cli.providers.langsmith.wire import create_body
from dago_cli.workspace.base import Workspace

if TYPE_CHECKING:
    import httpx

    from dago_cli.workspace.probes import Probes, Scratch


def connect(target: Target, transport: httpx.BaseTransport | None) -> Workspace:
    from dago_cli.providers.langsmith.workspace import RemoteWorkspace  # it loads httpx

    return RemoteWorkspace(target, transport=transport)


def problems(spec: AgentSpec) -> Sequence[Problem]:
    """No problem is known offline. A plan names what the workspace cannot hold."""
    return ()


def create_request(spec: AgentSpec, mark: Mark, target: Target) -> dict[str, Any]:
    markers = {fields.DEPLOYMENT_ID: mark.deployment_id, fields.ENVIRONMENT: mark.environment}
    settings = {**spec.settings, **{key: value for key, value in markers.items() if value}}
    return {
        "agent_payload": create_body(settings, spec.files, candidates(target)[0].api),
        "directory_files": {path: file_entry(content) for path, content in spec.files.items()},
    }


def reach(target: Target) -> str | None:
    expire(note_file(target))
    return candidates(target)[0].url("/agents")


def probes(workspace: Workspace, scratch: Scratch) -> Probes:
    from dago_cli.providers.langsmith.probes import probes_of
    from dago_cli.providers.langsmith.workspace import RemoteWorkspace

    assert isinstance(workspace, RemoteWorkspace)
    return probes_of(workspace, scratch)
