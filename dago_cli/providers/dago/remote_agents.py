"""The agents of a dago server: each method of `AgentService` as a request."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from dago_cli.core.deploys import Deploy
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.files import plain_digest
from dago_cli.http.replies import try_again
from dago_cli.providers.dago.agents import DagoAgents
from dago_cli.providers.dago.session import Session
from dago_cli.system.tasks import each
from dago_cli.wire.agents import (
    MAX_FILES_READ,
    MAX_HEALTHS,
    Agent,
    AgentHealth,
    AgentWrite,
    Content,
    HistoryItem,
    Revision,
)
from dago_cli.wire.values import dump


class RemoteAgents(DagoAgents):
    def _saved_fingerprint(self, agent: Agent) -> str:
        return agent.plan_fingerprint


class RemoteAgentService:
    def __init__(self, session: Session) -> None:
        self._request = session.request

    def list(self, name: str | None = None, archived: bool = False) -> Sequence[Agent]:
        params = {"name": name, "archived": archived or None}
        return tuple(self._request("GET", "agents", gives=tuple[Agent, ...], params=params))

    def get(self, agent_id: str, known: str | None = None) -> Agent:
        agent: Agent = self._request(
            "GET", "agents", agent_id, gives=Agent, params={"known": known}
        )
        return agent

    def contents(self, agent_id: str, hashes: Sequence[str]) -> Mapping[str, bytes]:
        def read(start: int) -> Sequence[Content]:
            params = {"sha256": ",".join(hashes[start : start + MAX_FILES_READ])}
            path = ("agents", agent_id, "files")
            return tuple(self._request("GET", *path, gives=tuple[Content, ...], params=params))

        contents = {}
        for batch in each(read, range(0, len(hashes), MAX_FILES_READ)):
            for content in batch:
                with suppress(ValueError):
                    decoded = content.decode()
                    contents[plain_digest(decoded)] = decoded
        if contents.keys() != set(hashes):
            message = f"The files of the agent {agent_id} did not arrive as they are stored."
            raise WorkspaceError(message, hint=try_again(), code="wrong_digest")
        return contents

    def missing(self, hashes: Sequence[str]) -> Sequence[str]:
        body = {"sha256": hashes}
        lacking = set(self._request("POST", "files", "missing", body=body, idempotent=True))
        return [sha for sha in hashes if sha in lacking]

    def create(self, write: AgentWrite) -> Agent:
        agent: Agent = self._request("POST", "agents", gives=Agent, body=dump(write))
        return agent

    def update(self, agent_id: str, fingerprint: str, write: AgentWrite) -> Agent:
        body = dump(write) | {"fingerprint": fingerprint}
        agent: Agent = self._request("PATCH", "agents", agent_id, gives=Agent, body=body)
        return agent

    def amend_deploy(self, agent_id: str, fingerprint: str, deploy: Deploy) -> Agent:
        path = ("agents", agent_id, "latest-deploy")
        body = {"fingerprint": fingerprint, "deploy": dump(deploy)}
        agent: Agent = self._request("PUT", *path, gives=Agent, body=body)
        return agent

    def delete(self, agent_id: str, only_unused: bool = False) -> None:
        self._request("DELETE", "agents", agent_id, params={"only_unused": only_unused or None})

    def history(self, agent_id: str, limit: int | None = None) -> Sequence[HistoryItem]:
        path, params = ("agents", agent_id, "history"), {"limit": limit}
        return tuple(self._request("GET", *path, gives=tuple[HistoryItem, ...], params=params))

    def revision(self, agent_id: str, name: str) -> Revision:
        path = ("agents", agent_id, "revisions", name)
        revision: Revision = self._request("GET", *path, gives=Revision)
        return revision

    def health(self, agent_id: str) -> AgentHealth:
        health: AgentHealth = self._request("GET", "agents", agent_id, "health", gives=AgentHealth)
        return health

    def healths(self, agent_ids: Sequence[str]) -> Sequence[AgentHealth]:
        def read(start: int) -> Sequence[AgentHealth]:
            params = {"ids": ",".join(agent_ids[start : start + MAX_HEALTHS])}
            gives = tuple[AgentHealth, ...]
            return tuple(self._request("GET", "agent-health", gives=gives, params=params))

        return [one for some in each(read, range(0, len(agent_ids), MAX_HEALTHS)) for one in some]
