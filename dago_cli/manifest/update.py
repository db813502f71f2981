"""Writing a change to an agent that exists.

Where the hub guards files, they go first, as a commit, and the settings follow in a second step.
Elsewhere one request carries both, and nothing guards it.
"""

from __future__ import annotations

from dago_cli.core.change import Change, Drift
from dago_cli.core.errors import (
    ConflictError,
    NotFoundError,
    OutcomeUnknownError,
    RefusedError,
    WorkspaceError,
)
from dago_cli.core.fields import STAMP, Settings
from dago_cli.core.hints import suggest
from dago_cli.core.state import State, setting_digest
from dago_cli.manifest import readback
from dago_cli.manifest.format import Manifest
from dago_cli.manifest.trees import Snapshot, Trees
from dago_cli.manifest.view import AgentView, tree_fingerprint
from dago_cli.manifest.write import Write, prepare_write
from dago_cli.workspace.agents import Warn

_HALF_DONE = "The files were deployed, and the settings were not."


def write_at_once(trees: Trees, change: Change, planned: AgentView, warn: Warn) -> AgentView:
    write = prepare_write(change)
    # The write follows a read as closely as it can: on Fleet, nothing else guards it.
    fresh = AgentView(trees.get(planned.agent.id))
    if fresh.fingerprint != planned.fingerprint:
        raise ConflictError("The agent keeps changing.")
    return check(
        trees, write, AgentView(trees.update(fresh.agent, write.settings, write.files)), warn
    )


def write_in_steps(
    trees: Trees, change: Change, planned: AgentView, head: Snapshot, warn: Warn
) -> AgentView:
    agent = planned.agent
    if tree_fingerprint(head) != tree_fingerprint(agent.tree):
        raise ConflictError("The agent's files keep changing.")
    write = prepare_write(change, parent=head.commit)
    commit = trees.commit(agent.id, write.files, parent=head.commit)
    return second_step(trees, write, AgentView(trees.get(agent.id)), warn, commit)


def second_step(
    trees: Trees, write: Write, view: AgentView, warn: Warn, commit: str | None = None
) -> AgentView:
    """Write the settings that are still due. `view` was read after the files landed."""
    if view.manifest and view.manifest.deploy(write.id):
        write = write._replace(settings=_settings_due(write, view, view.manifest, warn))
        try:
            view = AgentView(trees.update(view.agent, write.settings)) if write.settings else view
        except WorkspaceError as error:
            will_retry = isinstance(error, ConflictError | OutcomeUnknownError | NotFoundError)
            if write.change.files and not will_retry:
                warn(_HALF_DONE)
            raise
    return check(trees, write, view, warn, commit)


def check(
    trees: Trees, write: Write, view: AgentView, warn: Warn, commit: str | None = None
) -> AgentView:
    """Raise unless the agent holds all of the write, or a later deploy has replaced it."""
    agent, manifest = view.agent, view.manifest
    if manifest and manifest.deploy(write.id) and manifest.latest.id != write.id:
        if manifest.latest.content != write.manifest.latest.content:
            warn(f"{_later(manifest)} has already replaced this one.")
        return view
    lost = readback.lost_files(write, agent.tree)
    if lost and commit and manifest and manifest.latest.id == write.id:
        edited, lost = lost, readback.lost_files(write, trees.snapshot(agent.id, commit))
        if not lost:
            warn(f"Someone edited {', '.join(edited)} straight after this deploy.")
    if lost := lost + readback.lost_settings(write, view):
        raise readback.not_kept(trees, write, agent.id, lost)
    unkept = view.settings.keys() - agent.settings.keys()
    if dropped := [c.key for c in write.change.settings if c.key in unkept]:
        warn(f"The workspace keeps no `extras`, so only dago's manifest has {', '.join(dropped)}.")
    return view


def _settings_due(write: Write, view: AgentView, manifest: Manifest, warn: Warn) -> Settings:
    """The settings still to write. No commit guards them, so they may have moved since the plan."""
    wanted, agent = write.manifest.latest.settings, view.observed
    if manifest.latest.settings != wanted:
        if not write.change.settings or view.stamp == write.id:
            return {}
        raise RefusedError(
            f"{_later(manifest)} overtook this one, so its settings were left as they are.",
            hint=f"Run `{suggest('plan')}` to see what differs.",
            code="overtaken",
        )
    base = agent.baseline or State()
    differing = [
        key
        for key in dict.fromkeys([*base.settings, *(c.key for c in write.change.settings)])
        if setting_digest(agent.settings, key) != setting_digest(wanted, key)
    ]
    edited = [key for key in differing if agent.was_edited(key, base)]
    contested = tuple(key for key in edited if key in write.settings)
    if contested and not write.change.overwrite:
        warn(_HALF_DONE)
        raise Drift(settings=contested).error()
    due = {key: wanted.get(key) for key in differing if key in contested or key not in edited}
    due |= {k: mark for k, mark in write.markers.items() if view.agent.settings.get(k) != mark}
    if due or view.is_unfinished:
        due[STAMP] = manifest.stamp if manifest.before else write.id
    return due


def _later(manifest: Manifest) -> str:
    return "A later deploy" + (f" by {manifest.latest.by}" if manifest.latest.by else "")
