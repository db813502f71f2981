"""dago's own workspace, in this process or on a server, as the `Provider` protocol sees it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import Problem
from dago_cli.core.files import plain_digest
from dago_cli.core.identity import Mark
from dago_cli.core.target import Target
from dago_cli.manifest.trees import file_entry
from dago_cli.wire.agents import Content
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.probes import Probes, Scratch

if TYPE_CHECKING:
    import httpx


def connect(target: Target, transport: httpx.BaseTransport | None) -> Workspace:
    # Each kind loads much that the other never needs: the database, or httpx.
    if target.is_local:
        from dago_cli.providers.dago.in_process import LocalWorkspace

        return LocalWorkspace()
    from dago_cli.providers.dago.remote import RemoteWorkspace

    return RemoteWorkspace(target, transport=transport)


def problems(spec: AgentSpec) -> Sequence[Problem]:
    """It holds whatever a valid project can."""
    return ()


def create_request(spec: AgentSpec, mark: Mark, target: Target) -> dict[str, Any]:
    """`-w local` is written in this process, so there it is only settings and files."""
    entries = {path: file_entry(content) for path, content in spec.files.items()}
    if target.is_local:
        return {"settings": dict(spec.settings), "directory_files": entries}
    hashes = {path: plain_digest(content) for path, content in spec.files.items()}
    contents = {sha: Content.of(sha, spec.files[path]) for path, sha in hashes.items()}
    body = {
        "settings": dict(spec.settings),
        "files": hashes,
        "contents": [vars(contents[sha]) for sha in sorted(contents)],
    }
    return {"agent_payload": body, "directory_files": entries}


def reach(target: Target) -> str | None:
    return None if target.is_local else f"{target.endpoint}/healthz"


def probes(workspace: Workspace, scratch: Scratch) -> Probes:
    """None: both ends are dago's, so nothing is assumed."""
    return Probes()
