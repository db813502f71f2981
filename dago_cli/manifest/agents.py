"""The `Agents` protocol for services that keep an agent as settings and a tree of files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dago_cli.core.agent import AgentSpec, AgentSummary, Health, Listing, Observed
from dago_cli.core.change import Change, Lowered
from dago_cli.core.deploys import Deploy
from dago_cli.core.errors import ConflictError, NoHistoryError, NotFoundError
from dago_cli.manifest import readback, update
from dago_cli.manifest.format import RECORDS
from dago_cli.manifest.lower import lower
from dago_cli.manifest.markers import summarise
from dago_cli.manifest.trees import Snapshot, Trees
from dago_cli.manifest.view import AgentView, is_intact
from dago_cli.manifest.write import prepare_write
from dago_cli.workspace.agents import Capabilities, Warn


class ManifestAgents:
    def __init__(self, trees: Trees) -> None:
        self.trees = trees

    @property
    def capabilities(self) -> Capabilities:
        return self.trees.capabilities

    def lower(self, spec: AgentSpec, agent: Observed | None) -> Lowered:
        return lower(spec, agent, AgentView.of(agent).agent.tree.links if agent else ())

    def list(self, *, name: str | None = None, archived: bool = False) -> Listing:
        listed = self.trees.list(name=name, archived=archived)
        return Listing(map(summarise, listed), listed.complete)

    def summary(self, agent_id: str) -> AgentSummary:
        return summarise(self.trees.summary(agent_id))

    def describe(self, agent_id: str, *, files: bool) -> Mapping[str, Any]:
        return self.trees.describe(agent_id, files=files)

    def observe(self, agent_id: str, expected: AgentSpec | None = None) -> Observed:
        return AgentView(self.trees.get(agent_id)).observed

    def create(self, change: Change, nonce: str) -> Observed:
        write = prepare_write(change, nonce=nonce)
        files = {**change.spec.files, **{p: new for p, new in write.records.items() if new}}
        return AgentView(self.trees.create(write.settings, files, idempotency_key=nonce)).observed

    def apply(self, change: Change, warn: Warn) -> Observed:
        assert change.before is not None
        planned = AgentView.of(change.before)
        try:
            head = self._read_head(change.before.id)
        except NoHistoryError:
            warn("The hub does not answer, so an edit made during this deploy could be lost.")
            head = None
        if head is None or not self.trees.guards_files:
            return update.write_at_once(self.trees, change, planned, warn).observed
        return update.write_in_steps(self.trees, change, planned, head, warn).observed

    def confirm(self, agent: Observed, change: Change, warn: Warn) -> Observed:
        view = AgentView.of(agent)
        landed = view.manifest.deploy(change.deploy.id) if view.manifest else None
        parent = landed.replaced_commit if landed else None
        nonce = agent.mark.nonce if agent.mark and change.before is None else None
        write = prepare_write(change, parent=parent, nonce=nonce)
        finish = update.second_step if parent else update.check
        return finish(self.trees, write, view, warn).observed

    def record(self, agent: Observed, deploy: Deploy) -> Observed:
        view = AgentView.of(agent)
        assert view.manifest is not None
        manifest = view.manifest.with_latest(deploy)
        return AgentView(readback.replace_manifest(self.trees, view, manifest)).observed

    def withdraw(self, agent_id: str, created: Observed | None) -> bool:
        try:
            view = AgentView(self.trees.get(agent_id))
        except NotFoundError:
            return True
        if not is_as_created(view, AgentView.of(created) if created else None):
            return False
        try:
            self.trees.delete(agent_id, view.agent)
        except ConflictError:
            return False
        return True

    def retire(self, agent_id: str) -> None:
        self.trees.delete(agent_id)

    def health(self, agent_id: str) -> Health | None:
        return self.trees.health(agent_id)

    def link(self, agent_id: str) -> str | None:
        return self.trees.link(agent_id)

    def _read_head(self, agent_id: str) -> Snapshot | None:
        """The commit that a write builds on, where commits guard the files."""
        return self.trees.snapshot(agent_id) if self.trees.guards_files else None


def is_as_created(view: AgentView, created: AgentView | None) -> bool:
    """Whether deleting the agent would lose nobody's work, its memories included."""
    agent, tree, manifest = view.observed, view.agent.tree, view.manifest
    if created and (created.settings, created.agent.tree.files) == (view.settings, tree.files):
        return tree.links == created.agent.tree.links
    if manifest is None or agent.baseline is None or len(manifest.deploys) > 1 or tree.links:
        return False
    keys = agent.settings.keys() | agent.baseline.settings.keys()
    return (
        tree.files.keys() <= agent.files.keys() | {*RECORDS}
        and is_intact(tree, manifest)
        and not any(agent.was_edited(key, agent.baseline) for key in keys)
    )
