"""The `Agents` and `History` protocols on dago's own service, in this process or over HTTP.

Files go by digest: only those that are read are fetched, and only those it lacks are sent.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, AgentSummary, Health, Listing, Observed, ServerHealth
from dago_cli.core.change import Change, EarlierVersion, Lowered
from dago_cli.core.deploys import Deploy, HistoryEntry
from dago_cli.core.errors import ConflictError, NotFoundError
from dago_cli.core.files import FileId, Files, StoredFiles, role_files
from dago_cli.core.identity import Mark
from dago_cli.core.state import State, file_digests
from dago_cli.manifest.lower import CHOSEN, lower
from dago_cli.manifest.trees import file_entry
from dago_cli.wire.agents import (
    Agent,
    AgentHealth,
    AgentWrite,
    Content,
    DeployRecord,
    HistoryItem,
    Revision,
    differences,
    list_digest,
    patched,
)
from dago_cli.workspace.agents import Capabilities, Warn

_SENT_UNASKED = 16 * 1024  # sending less than this costs less than asking what the service lacks


class AgentApi(Protocol):
    """The methods of `service.agents.AgentService`, which describes them."""

    def list(self, name: str | None = None, archived: bool = False) -> Sequence[Agent]: ...

    def get(self, agent_id: str, known: str | None = None) -> Agent: ...

    def contents(self, agent_id: str, hashes: Sequence[str]) -> Mapping[str, bytes]: ...

    def missing(self, hashes: Sequence[str]) -> Sequence[str]: ...

    def create(self, write: AgentWrite) -> Agent: ...

    def update(self, agent_id: str, fingerprint: str, write: AgentWrite) -> Agent: ...

    def amend_deploy(self, agent_id: str, fingerprint: str, deploy: Deploy) -> Agent: ...

    def delete(self, agent_id: str, only_unused: bool = False) -> None: ...

    def history(self, agent_id: str, limit: int | None = None) -> Sequence[HistoryItem]: ...

    def revision(self, agent_id: str, name: str) -> Revision: ...

    def health(self, agent_id: str) -> AgentHealth: ...

    def healths(self, agent_ids: Sequence[str]) -> Sequence[AgentHealth]: ...


class _Token(NamedTuple):
    fingerprint: str  # for saved plans
    guard: str  # the service's own fingerprint, for the next write
    linked_skills: tuple[str, ...]
    files: Mapping[str, FileId]


class DagoAgents:
    """The agents of dago's own service, and their history."""

    capabilities = Capabilities(deletes_threads=True, lists_digests=True)

    def __init__(self, api: AgentApi) -> None:
        self.api = api
        self._contents: dict[str, bytes] = {}  # by SHA-256: the projects', and those fetched
        self._last_files: dict[str, Mapping[str, FileId]] = {}  # by agent

    def lower(self, spec: AgentSpec, agent: Observed | None) -> Lowered:
        from dago_cli.runtime.models.refused_settings import refused_settings

        lowered = lower(spec, agent, _token(agent).linked_skills if agent else ())
        live = agent and replace(agent, files=role_files(agent.files))
        refused = refused_settings(AgentSpec(spec.settings, role_files(spec.files)), live)
        risks = lowered.risks
        if agent and (name := spec.settings.get("name")) != agent.name:
            risks += (
                f"New name: applications that call {agent.name} must call {name}, and their "
                "keys need it from `dago admin key update`.",
            )
        return lowered._replace(blockers=(*lowered.blockers, *refused), risks=risks)

    def list(self, *, name: str | None = None, archived: bool = False) -> Listing:
        listed = {agent.id: agent for agent in self.api.list(name, archived)}

        def observe(agent_id: str, expected: AgentSpec | None) -> Observed:
            files, agent = self._ids(expected.files) if expected else {}, listed.get(agent_id)
            if agent and agent.files_digest == list_digest(files):
                return self._observed(agent, files)
            return self._observed(self.api.get(agent_id), {})

        def health(agent_ids: Sequence[str]) -> Mapping[str, Health | None]:
            return {each.agent_id: read_health(each) for each in self.api.healths(agent_ids)}

        summaries = (AgentSummary(**_summary(agent)) for agent in listed.values())
        return Listing(summaries, observe=observe, health=health)

    def summary(self, agent_id: str) -> AgentSummary:
        return AgentSummary(**_summary(self.api.get(agent_id)))

    def describe(self, agent_id: str, *, files: bool) -> Mapping[str, Any]:
        agent = self.observe(agent_id)
        if not files:
            return agent.raw
        return {**agent.raw, "files": {p: file_entry(c) for p, c in agent.files.items()}}

    def observe(self, agent_id: str, expected: AgentSpec | None = None) -> Observed:
        ours = self._ids(expected.files) if expected else {}
        likely = self._last_files.get(agent_id, ours)
        return self._observed(self.api.get(agent_id, list_digest(likely)), likely)

    def create(self, change: Change, nonce: str) -> Observed:
        write, files = self._write(change, nonce)
        return self._observed(self.api.create(write), files)

    def apply(self, change: Change, warn: Warn) -> Observed:
        assert change.before is not None
        write, files = self._write(change, None)
        guard = _token(change.before).guard
        return self._observed(self.api.update(change.before.id, guard, write), files)

    def guarded_write(self, change: Change) -> tuple[str | None, AgentWrite]:
        """The fingerprint that the change rests on, unless it makes the agent, and its write."""
        guard = _token(change.before).guard if change.before else None
        return guard, self._write(change, None)[0]

    def confirm(self, agent: Observed, change: Change, warn: Warn) -> Observed:
        """A write is all or nothing, so one that has reached the agent is whole."""
        latest = agent.latest
        if latest and latest.id != change.deploy.id and latest.content != change.deploy.content:
            by = f" by {latest.by}" if latest.by else ""
            warn(f"A later deploy{by} has already replaced this one.")
        return agent

    def record(self, agent: Observed, deploy: Deploy) -> Observed:
        token = _token(agent)
        amended = self.api.amend_deploy(agent.id, token.guard, deploy)
        return self._observed(amended, token.files)

    def withdraw(self, agent_id: str, created: Observed | None) -> bool:
        try:
            self.api.delete(agent_id, only_unused=True)
        except ConflictError:
            return False
        return True

    def retire(self, agent_id: str) -> None:
        self.api.delete(agent_id)

    def health(self, agent_id: str) -> Health | None:
        return read_health(self.api.health(agent_id))

    def link(self, agent_id: str) -> str | None:
        return None

    def entries(self, agent: Observed, *, limit: int | None = None) -> Sequence[HistoryEntry]:
        return [
            HistoryEntry(e.time, e.deploy, e.commit, e.by, e.key, e.files, e.settings, e.rollout)
            for e in self.api.history(agent.id, limit)
        ]

    def of_deploy(self, agent: Observed, deploy: Deploy) -> EarlierVersion:
        revision = self.api.revision(agent.id, deploy.id)
        return self._earlier(agent.id, revision)._replace(deploy=deploy)

    def at(self, agent: Observed, revision: str) -> EarlierVersion | None:
        if not (revision.isascii() and revision.isalnum()):
            return None
        try:
            return self._earlier(agent.id, self.api.revision(agent.id, revision))
        except NotFoundError as error:
            if error.code != "unknown_revision":
                raise
            return None

    def _saved_fingerprint(self, agent: Agent) -> str:
        """What a saved plan holds of the agent."""
        return agent.fingerprint

    def _earlier(self, agent_id: str, revision: Revision) -> EarlierVersion:
        files, commit = self._files(agent_id, revision.files.ids()), revision.commit
        spec = AgentSpec(revision.settings, files, schedules=revision.schedules, revision=commit)
        return EarlierVersion(spec, revision.deploy, commit)

    def _files(self, agent_id: str, ids: Mapping[str, FileId]) -> StoredFiles:
        return StoredFiles(ids, partial(self.api.contents, agent_id), self._contents)

    def _ids(self, files: Files) -> Mapping[str, FileId]:
        """The ids of files at hand, whose contents then never need fetching."""
        ids = {path: FileId.of(path, content) for path, content in files.items()}
        self._contents.update({file.sha256: files[path] for path, file in ids.items()})
        return ids

    def _write(self, change: Change, nonce: str | None) -> tuple[AgentWrite, Mapping[str, FileId]]:
        """The write for a change, and the files that the agent then has."""
        before = _token(change.before).files if change.before else {}
        write, files = write_for(change, before, nonce)
        held = {file.sha256 for file in before.values()}
        new = {files[c.path].sha256: c.new for c in change.files if c.new is not None}
        self._contents.update(new)
        due: Sequence[str] = sorted(new.keys() - held)
        if sum(len(new[sha]) for sha in due) > _SENT_UNASKED:
            due = self.api.missing(due)
        return replace(write, contents=tuple(Content.of(sha, new[sha]) for sha in due)), files

    def _observed(self, agent: Agent, likely: Mapping[str, FileId]) -> Observed:
        """`likely` are its files, where the service has left out the list."""
        ids = self._last_files[agent.id] = agent.files.ids() if agent.files else likely
        files, baseline = self._files(agent.id, ids), None
        if agent.baseline is not None:
            deployed = patched(file_digests(files), agent.baseline.files)
            baseline = State(deployed, agent.baseline.settings)
        is_deploy = bool(agent.deploys) and agent.revision == agent.deploys[0].id
        return Observed(
            **_summary(agent),
            revision=agent.commit,
            edit_id=None if is_deploy else agent.revision,
            files=files,
            token=_Token(
                self._saved_fingerprint(agent), agent.fingerprint, agent.linked_skills, ids
            ),
            baseline=baseline,
            deploys=agent.deploys,
            unmerged=agent.unmerged,
            schedules=agent.deployed_schedules,
            live_schedules=lambda: agent.schedules,
            chosen=CHOSEN,
            notes=agent.notes,
            rollouts=agent.rollouts,
        )


def write_for(
    change: Change, before: Mapping[str, FileId], nonce: str | None
) -> tuple[AgentWrite, Mapping[str, FileId]]:
    """The write for a change, without contents, and the files that it leads to."""
    written = {c.path: FileId.of(c.path, c.new) for c in change.files if c.new is not None}
    removed = {c.path: None for c in change.files if c.new is None}
    files = {path: file for path, file in sorted({**before, **written, **removed}.items()) if file}
    digests = {path: file.digest for path, file in files.items()}
    record = DeployRecord(
        identity=change.identity,
        deploy=change.deploy,
        baseline=differences(digests, file_digests(change.spec.files)),
        unmerged=change.unmerged,
        schedules=change.spec.schedules,
        nonce=nonce,
    )
    write = AgentWrite(
        settings={setting.key: setting.new for setting in change.settings},
        files={**{path: file.sha256 for path, file in written.items()}, **removed},
        record=record,
    )
    return write, files


def _token(agent: Observed) -> _Token:
    assert isinstance(agent.token, _Token)
    return agent.token


def _summary(agent: Agent) -> dict[str, Any]:
    mark = Mark(*astuple(agent.mark)) if agent.mark else None
    markers = (
        {}
        if mark is None or not mark.listed
        else {
            fields.DEPLOYMENT_ID: mark.deployment_id,
            fields.ENVIRONMENT: mark.environment,
            fields.DEPLOYMENT_KEY: mark.key,
            fields.REPOSITORY: mark.repository,
        }
    )
    times = {"created_at": agent.created_at, "updated_at": agent.updated_at}
    document = fields.overlay({}, {**agent.settings, **markers})
    shown = {"id": agent.id, **document, "revision": agent.revision}
    shown["archived_at"] = agent.archived_at
    return {
        "id": agent.id,
        "settings": agent.settings,
        "mark": mark,
        "archived": agent.archived_at is not None,
        "raw": shown | {key: f"{time:%Y-%m-%dT%H:%M:%S.%f}Z" for key, time in times.items()},
        **times,
    }


def read_health(health: AgentHealth) -> Health | None:
    if health.ok is None:
        return None
    servers = tuple(ServerHealth(s.url, s.ok, s.error, s.login) for s in health.servers)
    return Health(health.ok, servers, health.problems, day_spent=health.day_spent)
