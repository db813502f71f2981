"""Bringing an existing agent in line with a plan, whatever happens on the way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dago_cli.core import fields
from dago_cli.core.agent import RemoteAgent, Snapshot
from dago_cli.core.errors import (
    NoHistoryError,
    NotFoundError,
    OutcomeUnknownError,
    RefusedError,
    StaleCommitError,
    WorkspaceError,
)
from dago_cli.core.fields import Settings
from dago_cli.core.tools import is_tools_file
from dago_cli.deploy import pacing, readback, state
from dago_cli.deploy.manifest import Manifest, read_manifest
from dago_cli.deploy.plan import Drift, Plan, drift_error, setting_was_edited
from dago_cli.deploy.record import Origin, Write, prepare_write
from dago_cli.system.tasks import Task
from dago_cli.workspace.agents import Agents

_HALF_DONE = "The files were deployed, and the settings were not."


class Applied(NamedTuple):
    plan: Plan
    agent: RemoteAgent
    deploy_id: str | None  # None: there was nothing to write


@dataclass
class Updater:
    """`planner` makes a plan for the agent as it now is, and raises if it may not be applied."""

    agents: Agents
    planner: Callable[[RemoteAgent], Plan]
    origin: Callable[[], Origin]
    warn: Callable[[str], None]
    overwrite: bool = False
    # Told once the agent has its final tools, which is all that its health is about.
    on_tools: Callable[[str], None] = lambda agent_id: None
    _heads: dict[str, Task[Snapshot | None]] = field(default_factory=dict, init=False)

    def read_ahead(self, agent_id: str) -> None:
        """Start reading the commit that a write would build on."""
        self._heads[agent_id] = Task(
            lambda: self.agents.snapshot(agent_id) if self.agents.guards_files else None
        )

    def apply(self, agent: RemoteAgent) -> Applied:
        """No write is ever resent: after a conflict or a lost reply, read and decide again."""
        sent: list[Write] = []
        for attempt in range(pacing.ATTEMPTS):
            try:
                if landed := next((w for w in sent if readback.holds(agent, w)), None):
                    return self._finish(landed, agent)
                plan = self.planner(agent)
                if plan.action == "none":
                    return Applied(plan, agent, None)
                return self._write(plan, agent, sent)
            except (StaleCommitError, OutcomeUnknownError) as error:
                last = error
            if attempt or isinstance(last, OutcomeUnknownError):
                pacing.pause(attempt)
            agent = self.agents.get(agent.id)
        raise WorkspaceError(
            f"Gave up after {pacing.ATTEMPTS} tries. {last.message}",
            hint="Run `dago status` to see where the agent stands, then try again.",
            code=last.code,
            status=last.status,
        ) from last

    def _write(self, plan: Plan, agent: RemoteAgent, sent: list[Write]) -> Applied:
        origin = self.origin()
        if not any(is_tools_file(change.path) for change in plan.files):
            self.on_tools(agent.id)
        head = self._read_head(agent)
        if head is not None:
            if state.tree_fingerprint(head) != state.tree_fingerprint(agent.tree):
                raise StaleCommitError("The agent's files keep changing.")
            write = prepare_write(plan, origin, parent=head.commit, in_two_steps=True)
            sent.append(write)
            commit = self.agents.commit(agent.id, write.files, parent=head.commit)
            self.on_tools(agent.id)
            return self._finish(write, self.agents.get(agent.id), commit)
        # Nothing guards this write, so it follows a read as closely as it can.
        write = prepare_write(plan, origin, parent=None, in_two_steps=False)
        fresh = self.agents.get(agent.id)
        if state.fingerprint(fresh) != state.fingerprint(agent):
            raise StaleCommitError("The agent keeps changing.")
        sent.append(write)
        return self._check(write, self.agents.update(fresh, write.settings, write.files))

    def _read_head(self, agent: RemoteAgent) -> Snapshot | None:
        early = self._heads.pop(agent.id, None)
        if not self.agents.guards_files:
            return None
        try:
            return (early and early.result()) or self.agents.snapshot(agent.id)
        except NoHistoryError:
            self.warn("The hub does not answer, so an edit made during this deploy could be lost.")
            return None

    def _finish(self, write: Write, agent: RemoteAgent, commit: str | None = None) -> Applied:
        """Write the settings that are still due. `agent` was read after the files landed."""
        manifest = read_manifest(agent.tree)
        if write.in_two_steps and manifest and manifest.deploy(write.id):
            write = replace(write, settings=self._settings_due(write, agent, manifest))
            if write.settings:
                agent = self._patch(write, agent)
        return self._check(write, agent, commit)

    def _patch(self, write: Write, agent: RemoteAgent) -> RemoteAgent:
        try:
            return self.agents.update(agent, write.settings)
        except WorkspaceError as error:
            if write.plan.files and not isinstance(error, OutcomeUnknownError | NotFoundError):
                self.warn(_HALF_DONE)
            raise

    def _settings_due(self, write: Write, agent: RemoteAgent, manifest: Manifest) -> Settings:
        """Decided anew, because no commit guards settings: they may have moved since the plan."""
        wanted = write.manifest.latest.settings
        if manifest.latest.settings != wanted:
            if not write.settings or agent.settings.get(fields.STAMP) == write.id:
                return {}
            raise RefusedError(
                f"{_later(manifest)} overtook this one, so its settings were left as they are.",
                hint=f"Run `dago plan{write.plan.identity.flag}` to see what differs.",
                code="overtaken",
            )
        base = state.deployed_state(agent, manifest)
        differing = [
            key
            for key in dict.fromkeys([*base.settings, *(c.key for c in write.plan.settings)])
            if state.setting_digest(agent.settings, key) != state.setting_digest(wanted, key)
        ]
        edited = [key for key in differing if setting_was_edited(key, agent, base)]
        contested = tuple(key for key in edited if key in write.settings)
        if contested and not self.overwrite:
            self.warn(_HALF_DONE)
            raise drift_error(Drift(settings=contested), write.plan.identity)
        due = {key: wanted.get(key) for key in differing if key in contested or key not in edited}
        due |= {k: mark for k, mark in write.plan.markers.items() if agent.settings.get(k) != mark}
        if due or state.is_unfinished(agent, manifest):
            due[fields.STAMP] = manifest.stamp if manifest.before else write.id
        return due

    def _check(self, write: Write, agent: RemoteAgent, commit: str | None = None) -> Applied:
        manifest = read_manifest(agent.tree)
        if manifest and manifest.deploy(write.id) and manifest.latest.id != write.id:
            if manifest.latest.content != write.manifest.latest.content:
                self.warn(f"{_later(manifest)} has already replaced this one.")
            return Applied(write.plan, agent, write.id)
        lost = readback.lost_files(write, agent.tree)
        if lost and commit and manifest and manifest.latest.id == write.id:
            edited, lost = lost, readback.lost_files(write, self.agents.snapshot(agent.id, commit))
            if not lost:
                self.warn(f"Someone edited {', '.join(edited)} straight after this deploy.")
        if lost := lost + readback.lost_settings(write, agent):
            raise readback.not_kept(self.agents, write, agent, lost)
        return Applied(write.plan, agent, write.id)


def _later(manifest: Manifest) -> str:
    return "A later deploy" + (f" by {manifest.latest.by}" if manifest.latest.by else "")
