"""Rollouts on a dago server."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dago_cli.core.comparison import Comparison
from dago_cli.providers.dago.session import Session
from dago_cli.wire.rollouts import RolloutStatus


@dataclass(frozen=True)
class RemoteRollouts:
    session: Session

    def status(self, agent_id: str, revision: str | None = None) -> Comparison | None:
        status: RolloutStatus = self.session.request(
            "GET", "agents", agent_id, "rollout", gives=RolloutStatus, params={"revision": revision}
        )
        return status.comparison

    def set_share(self, agent_id: str, share: int, revision: str | None = None) -> Comparison:
        return self._change(agent_id, "share", revision, share=share)

    def promote(self, agent_id: str, revision: str | None = None) -> Comparison:
        return self._change(agent_id, "promote", revision)

    def abort(self, agent_id: str, revision: str | None = None) -> Comparison:
        return self._change(agent_id, "abort", revision)

    def _change(self, agent_id: str, what: str, revision: str | None, **body: Any) -> Comparison:
        comparison: Comparison = self.session.request(
            "POST",
            *("agents", agent_id, "rollout", what),
            gives=Comparison,
            body={"revision": revision, **body},
            idempotent=revision is not None,
        )
        return comparison
