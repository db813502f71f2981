"""Checking that what a workspace accepted is what it now holds."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

from dago_cli.core.agent import RemoteAgent, Snapshot
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.files import digest
from dago_cli.deploy import manifest as manifests
from dago_cli.deploy import state
from dago_cli.deploy.manifest import Manifest, read_manifest
from dago_cli.deploy.record import Write
from dago_cli.workspace.agents import Agents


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


def not_kept(
    agents: Agents, write: Write, agent: RemoteAgent, lost: Sequence[str]
) -> WorkspaceError:
    """Also corrects the manifest, or the next deploy would take the old values for drift."""
    try:
        _correct(agents, write, agent, lost)
    except WorkspaceError as error:
        logging.getLogger(__name__).debug("Could not correct the manifest: %s", error.message)
    return WorkspaceError(
        f"The workspace accepted the write to the agent {agent.id}, but these did not stick:\n"
        + "\n".join(f"  {item}" for item in lost),
        hint=f"Run `dago plan{write.plan.identity.flag}` to see what the agent holds now.",
        code="not_kept",
    )


def _correct(agents: Agents, write: Write, agent: RemoteAgent, lost: Sequence[str]) -> None:
    truth = _as_it_landed(write, agent, lost)
    if read_manifest(agent.tree) != write.manifest or truth == write.manifest:
        return
    unfinished = replace(truth.latest, finished=False)
    files = {manifests.PATH: replace(truth, deploys=(unfinished, *truth.deploys[1:])).encode()}
    if not agents.guards_files:
        agents.update(agent, {}, files)
    elif read_manifest(head := agents.snapshot(agent.id)) == write.manifest:
        agents.commit(agent.id, files, parent=head.commit)


def _as_it_landed(write: Write, agent: RemoteAgent, lost: Sequence[str]) -> Manifest:
    """Only what is still as it was before the write, and was nobody's edit then, is recorded."""
    plan, manifest = write.plan, write.manifest
    ignored = {*lost} - {*plan.drift.files, *plan.drift.settings}
    files, settings = dict(manifest.files), dict(manifest.latest.settings)
    for file in plan.files:
        if file.path in ignored and agent.tree.files.get(file.path) == file.old:
            files.pop(file.path, None)
            files |= {} if file.old is None else {file.path: digest(file.path, file.old)}
    for change in plan.settings:
        # A cleared value that stays may be the very one that the server chooses.
        chosen = change.new is None and state.server_may_choose(change.key)
        if change.key in ignored and agent.settings.get(change.key) == change.old and not chosen:
            settings.pop(change.key, None)
            settings |= {} if change.old is None else {change.key: change.old}
    latest = replace(manifest.latest, settings=settings)
    return replace(manifest, files=files, deploys=(latest, *manifest.deploys[1:]))
