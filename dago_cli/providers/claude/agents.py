"""The `Agents` protocol on Claude."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, AgentSummary, Health, Listing, Observed
from dago_cli.core.change import Change, Lowered
from dago_cli.core.deploys import Deploy
from dago_cli.core.files import as_text
from dago_cli.core.hints import suggest
from dago_cli.core.tool_urls import has_masked_urls, with_whole_urls
from dago_cli.providers.claude.api import route
from dago_cli.providers.claude.client import Client, active_head
from dago_cli.providers.claude.inventory import Inventory
from dago_cli.providers.claude.refusals import find_problems
from dago_cli.providers.claude.schedules import follow_agent
from dago_cli.providers.claude.send import send
from dago_cli.providers.claude.skills import is_dagos
from dago_cli.providers.claude.stamp import as_settings, extras_in, schedule_entries
from dago_cli.providers.claude.subagents import archive_if_unchanged, warn_of_unpinned_edits
from dago_cli.providers.claude.team import files_of, settings_of, team_of
from dago_cli.providers.claude.view import AgentView, summarise
from dago_cli.providers.claude.wire import Version
from dago_cli.providers.claude.write import TeamWrite
from dago_cli.workspace.agents import Capabilities, Warn


class ClaudeAgents:
    capabilities = Capabilities(
        archives=True,
        lists_whole=True,
        lists_tools=False,
        calls_unregistered=True,
        starts_commands=False,
    )

    def __init__(self, client: Client) -> None:
        self._client = client
        self._remarks: dict[str, list[str]] = defaultdict(list)  # of creates, by their deploys

    def lower(self, spec: AgentSpec, agent: Observed | None) -> Lowered:
        blockers: list[str] = []
        warnings: list[str] = []
        if agent and agent.archived:
            blockers.append(
                f"The agent {agent.id} is archived, which Claude cannot undo. "
                f"`{suggest('deploy --reset')}` makes a new one."
            )
        if spec.revision:  # the service has held just this
            return Lowered(spec, tuple(blockers))
        if has_masked_urls(spec.files):
            from dago_cli.providers.claude.vault import Vault

            spec = replace(spec, files=with_whole_urls(spec.files, Vault(self._client.api).list()))
        view = AgentView.of(agent) if agent else None
        owned = view.baseline.owned if view and view.baseline else {}
        for problem in find_problems(spec, view.head.extras.keys() - owned if view else ()):
            text = f"{problem.place}: {problem.message} {problem.fix}"
            (blockers if problem.severity == "error" else warnings).append(text)
        risks = [
            f"No folder can hold this, so it ends ({key}): {oddity}."
            for key, value in (agent.settings if agent else {}).items()
            for oddity in (value if key.startswith(fields.SERVICE) else ())
        ]
        team = team_of(spec)
        settings = settings_of(team.lead.role) | as_settings(extras_in(spec.settings))
        held = replace(spec, settings=settings, files=files_of(team))
        return Lowered(held, tuple(blockers), tuple(risks), tuple(warnings))

    def list(self, *, name: str | None = None, archived: bool = False) -> Listing:
        """The agents, without dago's subagents, which are part of their parents."""
        inventory = Inventory(self._client, self._client.versions.heads(archived=archived))
        summaries = [
            self._summarise(inventory, head)
            for head in inventory.heads.values()
            if not head.parent and (name or "").casefold() in head.content.role.name.casefold()
        ]

        def observe(agent_id: str, expected: AgentSpec | None) -> Observed:
            head = inventory.heads.get(agent_id)
            if (
                archived
                or head is None
                or not {p.id for p in head.content.roster} <= {*inventory.heads}
            ):
                return self.observe(agent_id, expected)
            return self._observed(inventory, head, expected)

        return Listing(summaries, observe=observe)

    def summary(self, agent_id: str) -> AgentSummary:
        return summarise(self._client.versions.head(agent_id))

    def describe(self, agent_id: str, *, files: bool) -> Mapping[str, Any]:
        if not files:
            return self.summary(agent_id).raw
        agent = self.observe(agent_id)
        texts = {path: {"content": as_text(content)} for path, content in agent.files.items()}
        return {**agent.raw, "files": texts}

    def observe(self, agent_id: str, expected: AgentSpec | None = None) -> Observed:
        head = self._client.versions.head(agent_id)
        return self._observed(Inventory.of(self._client, head), head, expected)

    def create(self, change: Change, nonce: str) -> Observed:
        made = TeamWrite(self._client, change, self._remarks[change.deploy.id].append).send(nonce)
        return self._observed(Inventory.after(self._client, made), made, change.spec)

    def apply(self, change: Change, warn: Warn) -> Observed:
        made = TeamWrite(self._client, change, warn).send()
        self._finish(change, made, warn)
        return self._observed(Inventory.after(self._client, made), made, change.spec)

    def confirm(self, agent: Observed, change: Change, warn: Warn) -> Observed:
        """Nothing is left to check: a write shows in the log only if all of it was kept."""
        for remark in self._remarks.pop(change.deploy.id, ()):
            warn(remark)
        if change.before and (baseline := AgentView.of(agent).baseline):
            self._finish(change, baseline, warn)
        return agent

    def record(self, agent: Observed, deploy: Deploy) -> Observed:
        """Replace the log's latest entry. The stamp keeps its digest, so an edit stays an edit."""
        view = AgentView.of(agent)
        assert view.baseline is not None and view.baseline.stamp is not None
        stamp = replace(view.baseline.stamp, deploy=deploy, version=view.head.number + 1)
        made = send(self._client, view.head, {}, schedule_entries(view.baseline.metadata), stamp)
        if made.stamp:
            follow_agent(self._client, made, lambda message: None)
        return self._observed(Inventory.after(self._client, made), made, None)

    def withdraw(self, agent_id: str, created: Observed | None) -> bool:
        return archive_if_unchanged(self._client, agent_id)

    def retire(self, agent_id: str) -> None:
        """Archive the agent. Its subagents and skills stay, since others may still use them."""
        if active_head(self._client, agent_id):
            self._client.api.post(route("agents", agent_id, "archive"), idempotent=True)

    def health(self, agent_id: str) -> Health | None:
        return None

    def link(self, agent_id: str) -> str | None:
        return None

    def _finish(self, change: Change, written: Version, warn: Warn) -> None:
        assert change.before is not None
        follow_agent(self._client, written, warn)
        warn_of_unpinned_edits(self._client, AgentView.of(change.before), written, warn)

    def _observed(
        self, inventory: Inventory, head: Version, expected: AgentSpec | None
    ) -> Observed:
        if expected and not expected.revision:
            for member in team_of(expected).members.values():
                self._client.skills.learn(member.skills)
        return AgentView(inventory, head).observed

    def _summarise(self, inventory: Inventory, head: Version) -> AgentSummary:
        """An unmarked agent with dago's skills or subagents may have had its mark erased."""
        summary, content = summarise(head), head.content
        if head.mark or head.number == 1:
            return summary
        subagents = (inventory.heads.get(pin.id) for pin in content.roster)
        skills = (inventory.listed_skills().get(pin.id) for pin in content.skills)
        if any(each and each.parent for each in subagents) or any(
            map(is_dagos, filter(None, skills))
        ):
            return replace(summary, mark=self._client.versions.mark(head))
        return summary
