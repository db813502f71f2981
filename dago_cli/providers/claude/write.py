"""Writing a change: skills, then subagents, then the agent. Only the last write is live."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dago_cli.core.change import Change
from dago_cli.core.errors import DagoError
from dago_cli.core.fields import CREATE_NONCE, ENVIRONMENT
from dago_cli.core.gates import tool_access
from dago_cli.core.hints import suggest
from dago_cli.manifest.markers import markers_of
from dago_cli.providers.claude import stamp as stamps
from dago_cli.providers.claude.client import Client, active_head
from dago_cli.providers.claude.inventory import Inventory
from dago_cli.providers.claude.send import send
from dago_cli.providers.claude.skills import Skill, project_key
from dago_cli.providers.claude.stamp import Stamp, schedule_entries, write_schedules
from dago_cli.providers.claude.subagents import Subagents
from dago_cli.providers.claude.team import Member, team_of
from dago_cli.providers.claude.view import AgentView
from dago_cli.providers.claude.wire import (
    AgentPin,
    Content,
    Version,
    copy_content,
    read_content,
    write_content,
)
from dago_cli.system.tasks import each
from dago_cli.workspace.agents import Warn


class TeamWrite:
    """One write of an agent with its subagents and skills."""

    def __init__(self, client: Client, change: Change, warn: Warn) -> None:
        self._client, self._change, self._warn = client, change, warn
        self._planned = AgentView.of(change.before) if change.before else None
        self._head = self._planned.head if self._planned else None
        self._key = project_key(change.identity)
        self._stamp = Stamp(
            deploy=change.deploy,
            version=self._head.number + 1 if self._head else 1,
            digest="",
            first_versions=True,
        )
        self._subagents = Subagents(client, self._key, self._stamp, self._planned, warn)
        self.inventory = self._planned.inventory if self._planned else Inventory(client, ())

    def send(self, nonce: str | None = None) -> Version:
        change, head, stamp = self._change, self._head, self._stamp
        if head and (change.deploy.kind == "adopt" or change.spec.revision):
            source = self._client.versions.at(
                AgentPin(head.id, int(change.spec.revision or head.number))
            )
            body = {} if change.deploy.kind == "adopt" else self._restore(source)
            vouches = bool(source.stamp and source.stamp.first_versions)
            stamp = replace(stamp, first_versions=vouches)
        else:
            body = write_content(self._provide(), head)
        describes = "description" in change.spec.settings
        if not (describes or any(each.key == "description" for each in change.settings)):
            body.pop("description", None)
        extras = stamps.extras_in(change.spec.settings)
        mark = change.before.mark if change.before else None
        content = read_content({**(head.raw if head else {}), **body})
        stamp = replace(
            stamp,
            digest=content.digest(extras),
            owned=tuple(map(stamps.short_hash, extras)),
            describes=describes,
            repository=change.identity.repository or (mark.repository if mark else None),
            unmerged=stamps.hash_names(change.unmerged),
            gates_commands=any(a.gates_commands for a in tool_access(change.spec.files).values()),
        )
        return send(self._client, head, body, self._metadata(extras, nonce), stamp)

    def _provide(self) -> Content:
        """The agent's content, once all that it pins exists."""
        team, store = team_of(self._change.spec), self._client.skills
        skills = {name: s for m in team.members.values() for name, s in m.skills.items()}
        provided = each(
            lambda item: store.provide(
                self._key, Skill(*item), self.inventory.listed_skills(), self._warn
            ),
            skills.items(),
        )
        pins = dict(zip(skills, provided, strict=True))

        def content(member: Member) -> Content:
            return Content(member.role, tuple(pins[name] for name in member.skills))

        roster = each(
            lambda item: self._subagents.provide(item[0], content(item[1])), team.subagents.items()
        )
        return replace(content(team.lead), roster=tuple(roster))

    def _restore(self, source: Version) -> dict[str, Any]:
        """An old version's fields and pins. Only an archived subagent has to be made again."""
        roster = self.inventory.roster(source)
        require_skills(Inventory(self._client, ()), source)
        moved = {
            pinned.id: self._subagents.recreate(folder, pinned)
            for folder, pinned in roster.items()
            if active_head(self._client, pinned.id) is None
        }
        return copy_content(source, self._head, moved)

    def _metadata(self, extras: Mapping[str, str], nonce: str | None) -> dict[str, str | None]:
        """The metadata to send. A write merges by key, so dago's dropped keys are cleared."""
        baseline = self._planned.baseline if self._planned else None
        dropped = [] if self._change.deploy.kind == "adopt" or not baseline else baseline.owned
        # The repository is in the stamp, which leaves one more key for the project.
        markers = markers_of(replace(self._change.identity, repository=None))
        if nonce:
            markers[CREATE_NONCE] = nonce
        ours = stamps.extras_in({ENVIRONMENT: None, **markers})
        old = schedule_entries(self._head.metadata) if self._head else {}
        record = write_schedules(self._change.spec.schedules)
        return {**dict.fromkeys((*dropped, *old)), **extras, **record, **ours}


def require_skills(inventory: Inventory, version: Version) -> None:
    members = (version, *inventory.roster(version).values())
    pins = {pin.id for member in members for pin in member.content.skills}
    if deleted := sorted(pin for pin in pins if pin not in inventory.listed_skills()):
        raise DagoError(
            f"Version {version.number} uses skills that have been deleted: {', '.join(deleted)}.",
            hint=f"Check out the earlier version in git and run `{suggest('deploy')}`.",
            code="unknown_revision",
        )
