"""An agent as a plan needs it: what is live, what dago last left there, and the log of deploys.

What is live is the head with the versions that it pins. An outside edit of a subagent is not
live yet, but the next deploy would write over it. So it is laid over both pictures, as an edit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from dago_cli.core import fields
from dago_cli.core.agent import AgentSummary, Observed
from dago_cli.core.deploys import Deploy
from dago_cli.core.files import digest_json
from dago_cli.core.state import State, file_digests, setting_digests
from dago_cli.providers.claude.api import moment
from dago_cli.providers.claude.inventory import Inventory, no_skills
from dago_cli.providers.claude.schedules import lagging, live_schedules
from dago_cli.providers.claude.stamp import as_settings, read_schedules
from dago_cli.providers.claude.team import (
    MANAGED,
    Role,
    Team,
    files_of,
    oddities_of,
    safeguards_of,
    settings_of,
    without_command_gates,
)
from dago_cli.providers.claude.wire import LATEST, SkillPin, Version
from dago_cli.system.lazy import LazyMapping, LazySequence, Once

T = TypeVar("T")
LOGGED_DEPLOYS = 30


class _Edit(NamedTuple):
    """What others did to a subagent, over one or more versions."""

    folder: str
    before: Version
    after: Version


def summarise(head: Version) -> AgentSummary:
    return AgentSummary(
        id=head.id,
        settings=settings_of(head.content.role) | as_settings(head.extras),
        mark=head.mark,
        created_at=moment(head.raw["created_at"]),
        updated_at=moment(head.raw["updated_at"]),
        archived=head.archived,
        raw=head.raw,
    )


def owned_settings(version: Version) -> dict[str, Any]:
    role = version.content.role
    if not (version.carried and version.carried.describes):
        role = replace(role, description="")
    return settings_of(role) | as_settings(version.owned)


def log_of(versions: Iterator[Version]) -> Iterator[Deploy]:
    """The deploys among versions that come newest first."""
    newest: dict[str, Deploy] = {}
    logged = set()
    for version in versions:
        # How its checks ended may be recorded later, even on top of someone's edit.
        if version.carried and version.carried.version == version.number:
            newest.setdefault(version.carried.deploy.id, version.carried.deploy)
        if version.stamp and version.stamp.deploy.id not in logged:
            logged.add(version.stamp.deploy.id)
            yield replace(newest[version.stamp.deploy.id], settings=owned_settings(version))


class AgentView:
    """An agent beside the version that dago last wrote. It is the token of its `Observed`.

    Skills are downloaded only if files are read.
    """

    def __init__(self, inventory: Inventory, head: Version) -> None:
        self.inventory, self.head = inventory, head
        self._versions = inventory.client.versions
        self.baseline = self._versions.baseline(head)
        self._archived = {pin.id for pin in head.content.roster} - inventory.heads.keys()
        self.roster = inventory.roster(head, self._archived)
        self._edits = [edit for item in self.roster.items() for edit in self._edits_of(*item)]
        self._files = Once(lambda: self._compare(files_of, lambda pin: True))
        self.observed = self._observe()

    @staticmethod
    def of(observed: Observed) -> AgentView:
        assert isinstance(observed.token, AgentView)
        return observed.token

    @property
    def fingerprint(self) -> str:
        agent = self.observed
        facts = [agent.id, agent.settings, agent.archived, agent.latest_id, agent.notes]
        return digest_json([*facts, file_digests(agent.files)])

    def _observe(self) -> Observed:
        summary = summarise(self.head)
        oddities, earlier_oddities = self._compare(oddities_of, no_skills)
        files = LazyMapping(lambda: self._files()[0])
        mark = self._versions.mark(self.head)
        baseline = State() if mark else None  # with the record lost, any difference is an edit
        unmerged: tuple[str, ...] = ()
        if self.baseline and self.baseline.stamp:
            # Adopting or restoring a safeguard is no consent to lifting it, so it stays an edit.
            team = self.inventory.team(self.baseline, without=self._archived, reads=no_skills)
            accepted = earlier_oddities.keys() - safeguards_of(team)
            settings = owned_settings(self.baseline)
            settings |= {key: value for key, value in earlier_oddities.items() if key in accepted}
            keys = [*MANAGED, *settings, *oddities]
            digests = LazyMapping(lambda: file_digests(self._files()[1]))
            baseline = State(digests, setting_digests(settings, keys))
            if self.baseline.stamp.unmerged:
                names = (*settings, *digests)
                unmerged = tuple(filter(self.baseline.stamp.is_unmerged, names))
        return Observed(
            **vars(replace(summary, settings={**summary.settings, **oddities}, mark=mark)),
            revision=str(self.head.number),
            files=files,
            token=self,
            baseline=baseline,
            deploys=self._deploys(),
            unmerged=unmerged,
            schedules=read_schedules(self.baseline.metadata) if self.baseline else (),
            live_schedules=lambda: live_schedules(self.inventory.deployments(), self.head.id),
            notes=() if self.inventory.follows_write else tuple(self._notes()),
            verbatim=True,
        )

    def _compare(
        self, view: Callable[[Team, Role], Mapping[str, T]], reads: Callable[[SkillPin], bool]
    ) -> tuple[dict[str, T], dict[str, T]]:
        """One view of the agent, as it is and as dago left it.

        Subagents are held against the parent that dago left, so that an edit of the parent's
        model or tools is not also an edit of each subagent.
        """
        inventory, lead = self.inventory, (self.baseline or self.head).content.role
        team = inventory.team(self.head, without=self._archived, reads=reads)
        now: dict[str, T | None] = {**view(team, lead)}
        then = dict(now)
        if self.baseline:
            left = team
            if self.baseline is not self.head:
                left = inventory.team(self.baseline, without=self._archived, reads=reads)
            # No project has seen a gate that the record does not know of, so that is an edit.
            if not (self.baseline.stamp and self.baseline.stamp.gates_commands):
                left = without_command_gates(left)
            then = {**view(left, left.lead.role)}
        edited = set()
        for folder, *versions in self._edits:
            before, after = (
                view(Team(team.lead, {folder: inventory.member(v, reads)}), lead) for v in versions
            )
            for key in {*before, *after}:
                if before.get(key) != after.get(key):
                    now[key] = now.get(key) if key in edited else after.get(key)
                    then[key] = before.get(key)
                    edited.add(key)
        return _present(now), _present(then)

    def _edits_of(self, folder: str, pinned: Version) -> Iterator[_Edit]:
        """Outside edits of a subagent, newest first, since the last deploy to reach its parent."""
        if pinned.parent is None:
            return  # dago never writes to someone else's agent
        reached, after = self.baseline.number if self.baseline else 0, None
        for version in self._versions.back_from(self.inventory.heads[pinned.id]):
            if version.stamp is None:
                after = after or version
                continue
            if after and after.content.parts != version.content.parts:
                yield _Edit(folder, version, after)
            if version.stamp.parent_version <= reached:
                return
            after = None
        if after and after.content.parts != pinned.content.parts:
            yield _Edit(folder, pinned, after)

    def _deploys(self) -> Sequence[Deploy]:
        def log() -> Iterator[Deploy]:
            return log_of(self._versions.back_from(self.head))

        if self.baseline is None:
            return ()
        return LazySequence(next(log()), lambda: tuple(islice(log(), LOGGED_DEPLOYS)))

    def _notes(self) -> Iterator[str]:
        head, baseline = self.head, self.baseline
        if baseline is None:
            yield (
                "The agent has no record of dago's, so edits made to it cannot be told apart. "
                f"This replaces version {head.number} and adds one."
            )
            return
        if head.mark is None:
            yield f"The agent has lost {fields.DEPLOYMENT_ID}, and gets it back."
        if self._archived:
            yield "A subagent has been archived, so the agent cannot start until it is deployed."
        for folder in dict.fromkeys(edit.folder for edit in self._edits):
            yield f"The subagent {folder} was edited, and a deploy settles which version is used."
        if baseline is not head and self._subagents_lag(baseline):
            yield "Subagents have yet to follow an edit of the agent's model or tools."
        pins = [pin for each in (head, *self.roster.values()) for pin in each.content.skills]
        if any(pin.id not in self.inventory.listed_skills() for pin in pins):
            yield "A skill has been deleted, so the agent cannot start until it is deployed."
        if any(pin.version == LATEST for pin in pins):
            yield "A skill follows its latest version, whoever uploads that. A deploy ends that."
        if lagging(self.inventory.deployments(), baseline):
            yield "A schedule still runs an older version of the agent. A deploy moves it."

    def _subagents_lag(self, baseline: Version) -> bool:
        team = self.inventory.team(self.head, without=self._archived, reads=no_skills)
        views = (files_of, oddities_of)
        return any(view(team) != view(team, baseline.content.role) for view in views)


def _present(values: Mapping[str, T | None]) -> dict[str, T]:
    return {key: value for key, value in values.items() if value is not None}
