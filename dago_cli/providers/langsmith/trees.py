"""The `Trees` protocol on the deepagents and Fleet APIs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from dago_cli.core.agent import AgentSummary, Health, Listing
from dago_cli.core.deploys import Commit
from dago_cli.core.documents import dig
from dago_cli.core.errors import (
    ConflictError,
    NoHistoryError,
    NotFoundError,
    OutcomeUnknownError,
    WorkspaceError,
)
from dago_cli.core.fields import SCOPE, Settings
from dago_cli.core.files import FileChanges, Files
from dago_cli.core.hints import suggest
from dago_cli.core.urls import segment
from dago_cli.http.replies import NoRouteError, try_again
from dago_cli.manifest.trees import RemoteAgent, Snapshot
from dago_cli.manifest.view import AgentView
from dago_cli.providers.langsmith import fleet, wire
from dago_cli.providers.langsmith.http import VagueNotFoundError
from dago_cli.providers.langsmith.hub import Hub
from dago_cli.providers.langsmith.pages import list_agents
from dago_cli.providers.langsmith.routes import Route, agent_page
from dago_cli.providers.langsmith.session import Session
from dago_cli.providers.langsmith.wire import create_body, file_entries, patch_body
from dago_cli.workspace.agents import Capabilities


class _Dialect(NamedTuple):
    """How one of the two APIs spells its requests."""

    guards_files: bool
    capabilities: Capabilities
    with_files: Mapping[str, str]
    removal: str


_DIALECTS = {
    "deepagents": _Dialect(
        guards_files=True,
        capabilities=Capabilities(starts_commands=False),
        with_files={"include_files": "true"},
        removal="deleted_paths",
    ),
    "fleet": _Dialect(
        guards_files=False,
        capabilities=Capabilities(
            required=frozenset({"name", "model"}),
            fixed=frozenset({"permissions.identity", "backend.type", SCOPE}),
            deletes_threads=True,
            starts_commands=False,
            hides_marks=True,
        ),
        with_files={"include": "files", "include_files": "true"},  # older servers know the second
        removal="remove_file_paths",
    ),
}
_NO_EXTRAS = re.compile(r"(?=.*\bextras\b).*(unknown|unexpected|supported|permitted|removed)", re.I)
_TYPED_FILES = ("system_prompt", "instructions", "subagents", "skills")


class RemoteTrees:
    """Agents over HTTP. Each request is spelt for its route, which can change after a failure."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._http = session.http
        self._hub = Hub(session)

    @property
    def guards_files(self) -> bool:
        return _DIALECTS[self._session.api].guards_files

    @property
    def capabilities(self) -> Capabilities:
        session = self._session
        rules = _DIALECTS[session.api].capabilities
        if not session.is_fleet:
            return rules
        return rules._replace(
            hides_private=True,
            subagents_inherit=False,
            needs_registering=lambda url: not fleet.is_provided(url, session.target.endpoint),
        )

    def list(self, *, name: str | None = None, archived: bool = False) -> Listing:
        if archived and self._session.surely("deepagents"):
            return Listing()

        def call(route: Route) -> Listing:
            found = list_agents(self._http, route, name=name, archived=archived)
            # deepagents has no archive. The request has only shown that it is still the API.
            return Listing() if archived and route.api != "fleet" else found

        return self._session.on_list(call)

    def summary(self, agent_id: str) -> AgentSummary:
        return wire.read_summary(self.describe(agent_id, files=False))

    def get(self, agent_id: str) -> RemoteAgent:
        document = self.describe(agent_id, files=True)
        if document.get("files") is not None:
            return wire.read_agent(document)
        # Either the agent has no files, or this server does not send them.
        try:
            return wire.read_agent(document, self._hub.snapshot(agent_id, None))
        except NoHistoryError as error:
            if any(map(document.get, _TYPED_FILES)) or dig(document, "tools", "tools"):
                raise wire.WireError(f"it leaves out the files of agent {agent_id}") from error
            return wire.read_agent(document)

    def describe(self, agent_id: str, *, files: bool) -> Mapping[str, Any]:
        path = _path(agent_id)

        def call(route: Route) -> Mapping[str, Any]:
            params = _DIALECTS[route.api].with_files if files else None
            return wire.read_summary(self._http.request("GET", route.url(path), params=params)).raw

        try:
            return self._session.on_agent(call)
        except NotFoundError as error:
            self._doubt(error, agent_id)
            raise _gone(agent_id) from error

    def create(self, settings: Settings, files: Files, *, idempotency_key: str) -> RemoteAgent:
        def call(route: Route) -> Any:
            return self._write(
                "POST",
                route.url("/agents"),
                params=_DIALECTS[route.api].with_files,
                body=create_body(settings, files, route.api),
                headers={"Idempotency-Key": idempotency_key},
            )

        try:
            reply = self._session.on_agent(call, writes=True)
        except NotFoundError as error:  # not about the agent, which does not exist yet
            raise WorkspaceError(error.message, code="rejected", status=error.status) from error
        except WorkspaceError as error:
            if error.status != 409:
                raise
            raise WorkspaceError(
                f"The workspace will not take another agent. {error.message}",
                hint="A free plan holds one agent. Take that one over with "
                f"`{suggest('adopt AGENT')}`, remove it with `{suggest('agents delete AGENT')}`, "
                "or change the plan.",
                code="agent_limit",
                status=409,
            ) from error
        return self._written(reply, None)

    def update(
        self, agent: RemoteAgent, settings: Settings, files: FileChanges | None = None
    ) -> RemoteAgent:
        api = self._session.api
        body = patch_body(agent.raw, settings, api)
        changes = files or {}
        if written := {path: content for path, content in changes.items() if content is not None}:
            body["files"] = file_entries(written)
        removed = sorted(changes.keys() - written.keys())
        if not removed:
            return self._patch(agent, body) if body else agent
        removal = _DIALECTS[api].removal
        if removal == "deleted_paths":
            return self._patch(agent, {**body, removal: removed})
        # Servers differ on the field's name. One that does not know it refuses or ignores it.
        try:
            after = self._patch(agent, {**body, removal: removed})
        except WorkspaceError as error:
            if error.status not in (400, 422) or removal not in error.message:
                raise
            return self._patch(agent, {**body, "deleted_paths": removed})
        left = [path for path in removed if path in after.tree.files]
        return self._remove_again(after, left) if left else after

    def commit(self, agent_id: str, files: FileChanges, *, parent: str | None) -> str:
        with self._about(agent_id):
            return self._hub.commit(agent_id, files, parent=parent)

    def delete(self, agent_id: str, as_read: RemoteAgent | None = None) -> None:
        def recheck() -> None:
            now = self.get(agent_id)
            if as_read and (now.settings, now.tree.files) != (as_read.settings, as_read.tree.files):
                raise ConflictError("The agent changed while its deletion waited to be sent.")

        def call(route: Route) -> None:
            url = route.url(_path(agent_id))
            self._http.request("DELETE", url, recheck=recheck if as_read else None)

        try:
            self._session.on_agent(call, writes=True)
        except NotFoundError as error:
            self._doubt(error, agent_id)

    def health(self, agent_id: str) -> Health | None:
        url = self._session.route.url(_path(agent_id) + "/health")
        try:
            health = wire.read_health(self._http.request("GET", url))
        except (NotFoundError, NoRouteError):
            return None
        if health is None or not health.servers:
            return health
        from dago_cli.providers.langsmith.registry import safe_health

        return safe_health(self._session, health)

    def snapshot(self, agent_id: str, commit: str | None = None) -> Snapshot:
        return self._hub.snapshot(agent_id, commit)

    def commits(self, agent_id: str, *, limit: int) -> Sequence[Commit]:
        return self._hub.commits(agent_id, limit=limit)

    def link(self, agent_id: str) -> str | None:
        return agent_page(self._session.root, agent_id)

    def _patch(self, agent: RemoteAgent, body: Mapping[str, Any]) -> RemoteAgent:
        agent_id, recheck = agent.id, partial(self._require_unchanged, agent)
        route = self._session.route  # the body is spelt for this one, so it goes to no other
        url, params = route.url(_path(agent_id)), _DIALECTS[route.api].with_files
        with self._about(agent_id):
            reply = self._write("PATCH", url, params=params, body=body, recheck=recheck)
        return self._written(reply, agent_id)

    def _write(self, method: str, url: str, *, body: Mapping[str, Any], **more: Any) -> Any:
        """Send a write, without `extras` where Fleet refuses them. The manifest is enough there."""
        try:
            return self._http.request(method, url, body=body, **more)
        except WorkspaceError as error:
            is_refused = error.status in (400, 422) and _NO_EXTRAS.search(error.message)
            if not (is_refused and "extras" in body):
                raise
        return self._write(
            method, url, body={k: v for k, v in body.items() if k != "extras"}, **more
        )

    def _require_unchanged(self, agent: RemoteAgent) -> None:
        """Read the agent again after a write had to wait, and raise if it has changed."""
        if AgentView(self.get(agent.id)).fingerprint != AgentView(agent).fingerprint:
            raise ConflictError("The agent changed while a request waited to be sent.")

    @contextmanager
    def _about(self, agent_id: str) -> Iterator[None]:
        """A write's 404 can be about a model or the hub, so ask whether the agent is there."""
        try:
            yield
        except NotFoundError as error:
            self.describe(agent_id, files=False)
            raise WorkspaceError(error.message, code="rejected", status=error.status) from error

    def _doubt(self, error: NotFoundError, agent_id: str) -> None:
        """Raise if the 404 does not say what is missing, and the agent is still listed."""
        if isinstance(error, VagueNotFoundError) and any(a.id == agent_id for a in self.list()):
            raise NoRouteError(
                f"{error.message} Yet the workspace still lists this agent.",
                hint=try_again(),
                status=error.status,
            ) from error

    def _remove_again(self, agent: RemoteAgent, paths: Sequence[str]) -> RemoteAgent:
        try:
            return self._patch(agent, {"deleted_paths": paths})
        except (OutcomeUnknownError, NotFoundError):
            raise
        except WorkspaceError as error:
            if error.status in (400, 422):
                return agent  # the caller sees that the files are still there
            raise _unconfirmed(error) from error

    def _written(self, reply: Any, agent_id: str | None) -> RemoteAgent:
        """The agent as the workspace reports it after a write that it accepted."""
        try:
            if dig(reply, "id") and reply.get("files") is not None:
                return wire.read_agent(reply)
            return self.get(agent_id or wire.read_summary(reply).id)
        except WorkspaceError as error:
            raise _unconfirmed(error) from error


def _path(agent_id: str) -> str:
    return f"/agents/{segment(agent_id)}"


def _gone(agent_id: str) -> NotFoundError:
    return NotFoundError(
        f"The workspace has no agent {agent_id}.",
        hint=f"`{suggest('agents list')}` shows the agents.",
        status=404,
    )


def _unconfirmed(error: WorkspaceError) -> OutcomeUnknownError:
    return OutcomeUnknownError(
        f"The workspace accepted the change, but its result is not known. {error.message}",
        hint=f"`{suggest('plan')}` shows what the agent holds now.",
        status=error.status,
    )
