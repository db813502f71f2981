"""Checking that what a workspace accepted is what it now holds."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.core.agent import RemoteAgent, Snapshot
from dago_cli.core.errors import WorkspaceError
from dago_cli.deploy import manifest as manifests
from dago_cli.deploy import state
from dago_cli.deploy.manifest import read_manifest
from dago_cli.deploy.record import Write


def holds(agent: RemoteAgent, write: Write) -> bool:
    """Whether the write's manifest, and so its files, reached the agent."""
    manifest = read_manifest(agent.tree)
    return manifest is not None and manifest.deploy(write.id) is not None


def lost_files(write: Write, tree: Snapshot) -> list[str]:
    sent = write.manifest.files
    held = state.remote_digests(tree, state.State(sent))
    lost = [c.path for c in write.plan.files if held.get(c.path) != sent.get(c.path)]
    manifest = read_manifest(tree)
    return lost if manifest and manifest.deploy(write.id) else [*lost, manifests.PATH]


def lost_settings(write: Write, agent: RemoteAgent) -> list[str]:
    old = write.plan.agent.settings if write.plan.agent else {}

    def stuck(key: str) -> bool:
        now = state.setting_digest(agent.settings, key)
        if write.settings[key] is None and state.server_may_choose(key):
            return now != state.setting_digest(old, key)
        return now == state.setting_digest(write.settings, key)

    return [key for key in write.settings if not stuck(key)]


def not_kept(agent: RemoteAgent, lost: Sequence[str]) -> WorkspaceError:
    return WorkspaceError(
        f"The workspace accepted the write to the agent {agent.id}, but these did not stick:\n"
        + "\n".join(f"  {item}" for item in lost),
        hint="Run `dago plan` to see what the agent holds now.",
        code="not_kept",
    )
