"""The agents of dago's own service: reading them, guarded writes, and their history."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.change import Change, SettingChange
from dago_cli.core.deploys import Deploy
from dago_cli.core.errors import ConflictError, NotFoundError, WorkspaceError
from dago_cli.core.files import (
    MAX_AGENT_BYTES,
    FileChanges,
    FileId,
    Files,
    StoredFiles,
    digest,
    is_managed,
    plain_digest,
    role_files,
)
from dago_cli.core.limits import Limits
from dago_cli.core.rollouts import Rollout, running_refusal
from dago_cli.core.schedules import FILE as SCHEDULES_FILE
from dago_cli.core.state import file_digests
from dago_cli.manifest.agents import is_as_created
from dago_cli.manifest.format import KEPT_DEPLOYS, PATH
from dago_cli.manifest.view import AgentView
from dago_cli.manifest.write import prepare_write
from dago_cli.service.agent_rules import check_record, check_settings, invalid
from dago_cli.service.store import agent_rows, history, rollouts
from dago_cli.service.store.agents import AgentStore
from dago_cli.service.store.trees import COMMIT_LENGTH, StoredTrees
from dago_cli.wire.agents import (
    Agent,
    AgentHealth,
    AgentMark,
    AgentWrite,
    Baseline,
    Content,
    FileList,
    HistoryItem,
    Revision,
    differences,
    list_digest,
    patched,
)

if TYPE_CHECKING:
    from dago_cli.core.schedules import LiveSchedule
    from dago_cli.service.service import Service


class AgentService:
    """What `-w local` and the routes under /agents both call. `actor` is the name of the key."""

    def __init__(self, service: Service, actor: str | None = None) -> None:
        self._service, self._database = service, service.database
        self._store = AgentStore(service.database, actor)
        self._trees = StoredTrees(service.database)

    def list(self, name: str | None = None, archived: bool = False) -> Sequence[Agent]:
        """The agents whose name holds `name`, in any case, without their lists of files."""
        with self._database.read() as db:
            records = agent_rows.select(db, name, archived=archived)
            return tuple(self._agent(AgentView(self._trees.of(record))) for record in records)

    def get(self, agent_id: str, known: str | None = None) -> Agent:
        """One agent, with its list of files unless `known` is the digest of that list."""
        with self._database.read():
            view = self._view(agent_id)
            agent = self._agent(view)
        if agent.files_digest == known:
            return agent
        return replace(agent, files=FileList.of(_ids(view.observed.files)))

    def contents(self, agent_id: str, hashes: Sequence[str]) -> Mapping[str, bytes]:
        """The contents of files that the agent has or once had, by their SHA-256."""
        with self._database.read() as db:
            agent_rows.get(db, agent_id)
            sizes = history.content_sizes(db, hashes, agent_id)
            if unknown := set(hashes) - sizes.keys():
                message = f"The agent {agent_id} has no file with the SHA-256 {min(unknown)}."
                raise NotFoundError(message, status=404)
            _require_within_limit(sum(sizes.values()))
            return history.read_contents(db, [*sizes])

    def missing(self, hashes: Sequence[str]) -> Sequence[str]:
        """Those of the contents that a write would have to bring."""
        with self._database.read() as db:
            return tuple(sorted(set(hashes) - history.content_sizes(db, hashes, None).keys()))

    def create(self, write: AgentWrite) -> Agent:
        """Raises ConflictError if an agent has the identity of the write's record already."""
        sent = _checked_contents(write)
        with self._database.write():
            settings, files = self._changes(write, sent, None)
            agent_id = self._store.create_once(fields.overlay({}, settings), files)
            self._require_prices(agent_id)
            return self._agent(self._view(agent_id))

    def update(self, agent_id: str, fingerprint: str, write: AgentWrite) -> Agent:
        """Write settings and files at once. Raises ConflictError if the agent has moved on."""
        sent = _checked_contents(write)
        with self._database.write():
            before = self.require_writable(agent_id, fingerprint)
            self._store.revise(agent_id, *self._changes(write, sent, before))
            self._require_prices(agent_id)
            return self._agent(self._view(agent_id))

    def stage(self, agent_id: str | None, fingerprint: str, write: AgentWrite) -> tuple[str, str]:
        """As `update`, or without an id `create`, but nothing goes live. Gives agent and commit."""
        sent = _checked_contents(write)
        with self._database.write():
            if agent_id is None:
                settings, files = self._changes(write, sent, None)
                agent_id, commit = self._store.stage_first(fields.overlay({}, settings), files)
            else:
                before = self.require_writable(agent_id, fingerprint)
                commit = self._store.stage(agent_id, *self._changes(write, sent, before))
            self._require_prices(agent_id, commit)
            return agent_id, commit

    def require_writable(self, agent_id: str, fingerprint: str) -> Observed:
        """The agent, unless it has moved on, or a rollout compares a candidate with it."""
        with self._database.read() as db:
            agent = self._unchanged(agent_id, fingerprint).observed
            if rollout := rollouts.running(db, agent_id):
                raise running_refusal(rollout)
            return agent

    def amend_deploy(self, agent_id: str, fingerprint: str, deploy: Deploy) -> Agent:
        """Replace the latest entry of the log, as when its checks have ended."""
        with self._database.write():
            manifest = self._unchanged(agent_id, fingerprint).manifest
            if manifest is None or manifest.latest.id != deploy.id:
                raise invalid(f"{deploy.id[:64]!r} is not the agent's latest deploy.")
            amended = manifest.with_latest(deploy)
            check_record(amended)
            self._store.revise(agent_id, {}, {PATH: amended.encode()})
            return self._agent(self._view(agent_id))

    def delete(self, agent_id: str, only_unused: bool = False) -> None:
        """Delete the agent with its threads, if it exists.

        With `only_unused`, raise ConflictError unless it is as its first deploy left it.
        """
        revision = None
        if only_unused:
            with self._database.read() as db:
                if (record := agent_rows.find(db, agent_id)) is None:
                    return
                if not is_as_created(AgentView(self._trees.of(record)), None):
                    message = f"The agent {agent_id} was changed after it was created."
                    raise ConflictError(message, status=412)
            revision = record.revision
        self._store.delete(agent_id, threads=True, if_revision=revision)

    def history(self, agent_id: str, limit: int | None = None) -> Sequence[HistoryItem]:
        """Deploys, edits, and candidates that failed or had a share, newest first."""
        from dago_cli.manifest.history import MAX_COMMITS, CommitHistory

        entries = CommitHistory(self._trees).entries(self._view(agent_id).observed, limit=limit)
        with self._database.read() as db:
            shown = "agent_id = ? AND (started_at IS NOT NULL OR state = 'aborted')"
            rows = rollouts.select(db, shown, agent_id, limit=MAX_COMMITS)
        promoted = {row.revision: row.shown() for row in rows if row.state == "promoted"}
        never_live = defaultdict(list)  # by the deploy that each came after
        for row in rows:
            if row.state != "promoted":
                never_live[row.follows].append(_history_item(row))
        items: list[HistoryItem] = []
        for e in entries:
            items += never_live.get(e.deploy.id, ()) if e.deploy else ()
            rollout = promoted.get(e.deploy.id) if e.deploy else None
            about = (e.time, e.deploy, _short(e.revision), e.by, e.key, e.files, e.settings)
            items.append(HistoryItem(*about, rollout))
        return (*items, *never_live[None])

    def revision(self, agent_id: str, name: str) -> Revision:
        """What a deploy or the running candidate holds, named by its id, or else a commit."""
        from dago_cli.manifest.history import CommitHistory

        with self._database.read() as db:
            running = rollouts.running(db, agent_id)
        if running and running.revision == name:
            held = self._trees.get(agent_id, running.commit)
            files, schedules = FileList.of(_ids(held.tree.managed)), held.tree.schedules
            settings = dict(running.deploy.settings)
            return Revision(_short(running.commit), running.deploy, settings, files, schedules)
        agent, past = self._view(agent_id).observed, CommitHistory(self._trees)
        deploy = next((deploy for deploy in agent.deploys if deploy.id == name), None)
        earlier = past.of_deploy(agent, deploy) if deploy else past.at(agent, name)
        if earlier is None:  # the history goes further back than the agent's log
            older = (e.deploy for e in past.entries(agent) if e.deploy and e.deploy.id == name)
            if (deploy := next(older, None)) is None:
                message = f"The agent {agent_id} has no revision {name}."
                raise NotFoundError(message, code="unknown_revision", status=404)
            earlier = past.of_deploy(agent, deploy)
        spec = earlier.spec
        files = FileList.of(_ids(spec.files))
        return Revision(
            _short(earlier.revision), earlier.deploy, dict(spec.settings), files, spec.schedules
        )

    def health(self, agent_id: str, *, runs_in: Path | None = None) -> AgentHealth:
        """Whether the agent can run.

        A server gives its folder as `runs_in`, since what its machine lacks stops every run.
        """
        from dago_cli.service.health import read_health

        return read_health(self._service, {agent_id: self.roles(agent_id)}, runs_in)[0]

    def healths(
        self, agent_ids: Sequence[str], *, runs_in: Path | None = None
    ) -> Sequence[AgentHealth]:
        """The health of those of these agents that exist. Each MCP server is asked once."""
        from dago_cli.service.health import read_health

        with self._database.read() as db:
            specs = {each: self.roles(each) for each in agent_ids if agent_rows.find(db, each)}
        return read_health(self._service, specs, runs_in)

    def roles(self, agent_id: str, commit: str | None = None) -> AgentSpec:
        """The agent's settings, and the files that name its subagents, models and tools."""
        agent = self._trees.get(agent_id, commit)
        return AgentSpec(agent.settings, dict(role_files(agent.tree.files).items()))

    def _require_prices(self, agent_id: str, commit: str | None = None) -> None:
        """A client without the `local` extra has no prices, and so could not tell."""
        if Limits.read(self._trees.get(agent_id, commit).settings).on_cost:
            from dago_cli.runtime.models.refused_settings import unpriced_models

            if reasons := unpriced_models(self.roles(agent_id, commit)):
                raise invalid(" ".join(reasons), code="no_price")

    def _view(self, agent_id: str) -> AgentView:
        return AgentView(self._trees.get(agent_id))

    def _unchanged(self, agent_id: str, fingerprint: str) -> AgentView:
        view = self._view(agent_id)
        if view.fingerprint != fingerprint:
            raise ConflictError(f"Agent {agent_id} was changed after it was read.", status=412)
        return view

    def _changes(
        self, write: AgentWrite, sent: Mapping[str, bytes], before: Observed | None
    ) -> tuple[fields.Settings, FileChanges]:
        """What to store for a write, with dago's markers and manifest if it is a deploy."""
        check_settings(write.settings)
        files = self._files(write.files, sent)
        if (record := write.record) is None:
            return write.settings, files
        old = before.settings if before else {}
        settings = tuple(SettingChange(k, old.get(k), new) for k, new in write.settings.items())
        spec = AgentSpec(record.deploy.settings, {}, schedules=record.schedules)
        change = Change(
            record.identity, before, spec, settings, (), record.deploy, unmerged=record.unmerged
        )
        prepared = prepare_write(change, nonce=None if before else record.nonce)
        digests = {path: None if new is None else digest(path, new) for path, new in files.items()}
        digests = {**digests, **record.baseline}
        baseline = patched(file_digests(before.files) if before else {}, digests)
        prepared = prepared._replace(manifest=replace(prepared.manifest, files=baseline))
        check_record(prepared.manifest, record.schedules)
        return prepared.settings, {**files, **prepared.records}

    def _files(self, hashes: Mapping[str, str | None], sent: Mapping[str, bytes]) -> FileChanges:
        """The content of each path, from those that were sent and those that are stored."""
        if foreign := [path for path in hashes if not is_managed(path)]:
            raise invalid(
                f"{foreign[0][:200]!r} is not AGENTS.md, tools.json, a skill or a subagent.",
                code="invalid_path",
            )
        wanted = sorted({sha for sha in hashes.values() if sha is not None} - sent.keys())
        with self._database.read() as db:
            sizes = history.content_sizes(db, wanted, None)
            if absent := [sha for sha in wanted if sha not in sizes]:
                # Its agent may have been deleted since the client asked, so a new try can pass.
                message = f"The content with the SHA-256 {absent[0][:64]} was not sent."
                raise ConflictError(message, code="missing_content", status=409)
            _require_within_limit(sum(sizes.values()))
            contents = {**sent, **history.read_contents(db, wanted)}
        return {path: None if sha is None else contents[sha] for path, sha in hashes.items()}

    def _agent(self, view: AgentView) -> Agent:
        agent, baseline = view.observed, None
        if agent.baseline is not None:
            edited = differences(file_digests(agent.files), agent.baseline.files)
            baseline = Baseline(edited, dict(agent.baseline.settings))
        return Agent(
            id=agent.id,
            revision=view.revision_id,
            commit=agent.revision,
            fingerprint=view.fingerprint,
            plan_fingerprint=view.fingerprint_with_defaults,
            settings=dict(agent.settings),
            mark=AgentMark(*agent.mark) if agent.mark else None,
            created_at=agent.created_at,
            updated_at=agent.updated_at,
            archived_at=agent.raw["archived_at"],
            files_digest=list_digest(_ids(agent.files)),
            files=None,
            linked_skills=tuple(sorted(view.agent.tree.links)),
            baseline=baseline,
            deploys=tuple(agent.deploys),
            unmerged=agent.unmerged,
            notes=agent.notes,
            deployed_schedules=agent.schedules,
            schedules=self._schedules(agent.id),
            rollouts=self._rollouts(agent.id),
        )

    def _rollouts(self, agent_id: str) -> tuple[Rollout, ...]:
        with self._database.read() as db:
            wanted = "agent_id = ? AND state IN ('running', 'aborted')"
            rows = rollouts.select(db, wanted, agent_id, limit=KEPT_DEPLOYS)
        return tuple(row.shown() for row in rows)

    def _schedules(self, agent_id: str) -> tuple[LiveSchedule, ...]:
        with self._database.read() as db:
            if not db.execute("SELECT 1 FROM schedules WHERE agent_id = ?", (agent_id,)).fetchone():
                return ()
        from dago_cli.service.store.schedules import ScheduleStore  # it loads the cron parser

        return tuple(ScheduleStore(self._service.store).list(agent_id))


def _history_item(row: rollouts.RolloutRow) -> HistoryItem:
    deploy = row.deploy
    files = tuple(sorted([*row.write.files, *([SCHEDULES_FILE] if deploy.replacing else [])]))
    about = (deploy.by, row.staged_by, files, deploy.changed_settings, row.shown())
    return HistoryItem(row.ended_at or row.started_at, deploy, None, *about)


def _checked_contents(write: AgentWrite) -> dict[str, bytes]:
    contents = {content.sha256: _decoded(content) for content in write.contents}
    _require_within_limit(sum(map(len, contents.values())))
    return contents


def _decoded(content: Content) -> bytes:
    name = f"The content sent as {content.sha256[:64]}"
    try:
        decoded = content.decode()
    except ValueError as cause:
        raise invalid(f"{name} is not {content.encoding}.") from cause
    if plain_digest(decoded) != content.sha256:
        raise invalid(f"{name} has another SHA-256.", code="wrong_digest")
    return decoded


def _require_within_limit(size: int) -> None:
    if size > MAX_AGENT_BYTES:
        raise WorkspaceError(
            f"These files take {size:,} bytes; the limit for an agent is"
            f" {MAX_AGENT_BYTES:,} ({MAX_AGENT_BYTES >> 20} MiB).",
            code="agent_files_too_large",
            status=422,
        )


def _ids(files: Files) -> Mapping[str, FileId]:
    assert isinstance(files, StoredFiles)
    return files.ids


def _short(commit: str | None) -> str | None:
    return commit and commit[:COMMIT_LENGTH]
