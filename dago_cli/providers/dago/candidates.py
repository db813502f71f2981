"""The `Candidates` protocol on dago's own service, in this process or over HTTP."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from dago_cli.core.agent import Health
from dago_cli.core.change import Change
from dago_cli.core.rollouts import Canary, Rollout
from dago_cli.providers.dago.agents import DagoAgents, read_health
from dago_cli.wire.agents import AgentHealth, AgentWrite
from dago_cli.wire.values import dump

if TYPE_CHECKING:
    from dago_cli.providers.dago.session import Session


class CandidateApi(Protocol):
    """Methods of `service.rollouts.RolloutService`, which describes them."""

    def stage(
        self, agent_id: str | None, fingerprint: str | None, write: AgentWrite, parts: Sequence[str]
    ) -> Rollout: ...

    def health(self, agent_id: str, revision: str) -> AgentHealth: ...

    def release(self, agent_id: str, revision: str, checks_run: int) -> Rollout: ...

    def start(self, agent_id: str, revision: str, canary: Canary, checks_run: int) -> Rollout: ...

    def discard(self, agent_id: str, revision: str, failure: str | None) -> None: ...


@dataclass
class DagoCandidates:
    agents: DagoAgents
    api: CandidateApi

    def stage(self, change: Change, parts: Sequence[str]) -> Rollout:
        agent_id = change.before.id if change.before else None
        return self.api.stage(agent_id, *self.agents.guarded_write(change), parts)

    def health(self, candidate: Rollout) -> Health | None:
        return read_health(self.api.health(candidate.agent_id, candidate.revision))

    def release(self, candidate: Rollout, checks_run: int) -> None:
        self.api.release(candidate.agent_id, candidate.revision, checks_run)

    def start(self, candidate: Rollout, canary: Canary, checks_run: int) -> Rollout:
        return self.api.start(candidate.agent_id, candidate.revision, canary, checks_run)

    def discard(self, candidate: Rollout, failure: str | None) -> None:
        self.api.discard(candidate.agent_id, candidate.revision, failure)


@dataclass(frozen=True)
class RemoteCandidateService:
    """Each method of `CandidateApi` as a request."""

    session: Session

    def stage(
        self, agent_id: str | None, fingerprint: str | None, write: AgentWrite, parts: Sequence[str]
    ) -> Rollout:
        body = dump(write) | {"agent_id": agent_id, "fingerprint": fingerprint, "parts": parts}
        staged: Rollout = self.session.request("POST", "candidates", gives=Rollout, body=body)
        return staged

    def health(self, agent_id: str, revision: str) -> AgentHealth:
        path = ("agents", agent_id, "candidates", revision, "health")
        health: AgentHealth = self.session.request("GET", *path, gives=AgentHealth)
        return health

    def release(self, agent_id: str, revision: str, checks_run: int) -> Rollout:
        return self._post(agent_id, revision, "release", checks_run=checks_run)

    def start(self, agent_id: str, revision: str, canary: Canary, checks_run: int) -> Rollout:
        return self._post(agent_id, revision, "start", checks_run=checks_run, **dump(canary))

    def discard(self, agent_id: str, revision: str, failure: str | None) -> None:
        self._post(agent_id, revision, "discard", failure=failure)

    def _post(self, agent_id: str, revision: str, action: str, **body: Any) -> Rollout:
        path = ("agents", agent_id, "candidates", revision, action)
        reply: Rollout = self.session.request(
            "POST", *path, gives=Rollout, body=body, idempotent=True
        )
        return reply
