"""Checking that what a workspace accepted is what it now holds."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from dago_cli.core.errors import ConflictError, NoHistoryError, WorkspaceError
from dago_cli.core.fields import MARKERS
from dago_cli.core.files import digest
from dago_cli.core.hints import suggest
from dago_cli.core.state import State, remote_digests, setting_digest
from dago_cli.manifest.format import PATH, Manifest, read_manifest
from dago_cli.manifest.lower import CHOSEN
from dago_cli.manifest.trees import RemoteAgent, Snapshot, Trees
from dago_cli.manifest.view import AgentView
from dago_cli.manifest.write import Write


def lost_files(write: Write, tree: Snapshot) -> list[str]:
    sent = write.manifest.files
    kept = remote_digests(tree.managed, State(sent))
    lost = [c.path for c in write.change.files if kept.get(c.path) != sent.get(c.path)]
    manifest = read_manifest(tree)
    return lost if manifest and manifest.deploy(write.id) else [*lost, PATH]


def lost_settings(write: Write, view: AgentView) -> list[str]:
    old = write.change.before.settings if write.change.before else {}

    def stuck(key: str) -> bool:
        if key in MARKERS and view.lost_extras:
            return True  # the manifest holds the identity too
        now = setting_digest(view.settings, key)
        if write.settings[key] is None and key in CHOSEN:
            return now != setting_digest(old, key)
        return now == setting_digest(write.settings, key)

    return [key for key in write.settings if not stuck(key)]


def not_kept(trees: Trees, write: Write, agent_id: str, lost: Sequence[str]) -> WorkspaceError:
    """The error for a write of which some parts were lost.

    It also corrects the manifest, or the next deploy would take the old values for drift.
    """
    try:
        view = AgentView(trees.get(agent_id))
        truth = _as_it_landed(write, view.agent, lost)
        if view.manifest == write.manifest != truth:
            unfinished = truth.with_latest(replace(truth.latest, finished=False))
            replace_manifest(trees, view, unfinished)
    except WorkspaceError as error:
        logging.getLogger(__name__).debug("Could not correct the manifest: %s", error.message)
    return WorkspaceError(
        f"The workspace accepted the write to the agent {agent_id}, but these did not stick:\n"
        + "\n".join(f"  {item}" for item in lost),
        hint=f"Run `{suggest('plan')}` to see what the agent holds now.",
        code="not_kept",
    )


def replace_manifest(trees: Trees, view: AgentView, manifest: Manifest) -> RemoteAgent:
    """Write only the manifest. `view` has just been read. Raises ConflictError."""
    agent, files = view.agent, {PATH: manifest.encode()}
    if trees.guards_files:
        with suppress(NoHistoryError):
            head = trees.snapshot(agent.id)
            if read_manifest(head) != view.manifest:
                raise ConflictError("The agent's manifest keeps changing.")
            trees.commit(agent.id, files, parent=head.commit)
            return trees.get(agent.id)
    return trees.update(agent, {}, files)


def _as_it_landed(write: Write, agent: RemoteAgent, lost: Sequence[str]) -> Manifest:
    """The write's manifest, with the old value of each part that the workspace ignored.

    An outside edit that the write failed to replace is left out, so that it stays drift.
    """
    change, manifest = write.change, write.manifest
    ignored = {*lost} - {*change.drift.names}
    files, settings = dict(manifest.files), dict(manifest.latest.settings)
    for file in change.files:
        if file.path in ignored and agent.tree.files.get(file.path) == file.old:
            files.pop(file.path, None)
            if file.old is not None:
                files[file.path] = digest(file.path, file.old)
    for setting in change.settings:
        # A cleared value that stays may be the very one that the server chooses.
        chosen = setting.new is None and setting.key in CHOSEN
        if setting.key in ignored and agent.settings.get(setting.key) == setting.old and not chosen:
            settings.pop(setting.key, None)
            if setting.old is not None:
                settings[setting.key] = setting.old
    return replace(manifest, files=files).with_latest(replace(manifest.latest, settings=settings))
