"""The `Agents` protocol on LangSmith."""

from __future__ import annotations

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.change import Lowered
from dago_cli.providers.langsmith import fleet
from dago_cli.providers.langsmith.session import Session
from dago_cli.providers.manifest.agents import ManifestAgents
from dago_cli.providers.manifest.trees import Trees


class RemoteAgents(ManifestAgents):
    def __init__(self, trees: Trees, session: Session) -> None:
        super().__init__(trees)
        self._session = session

    def lower(self, spec: AgentSpec, agent: Observed | None) -> Lowered:
        lowered, session = super().lower(spec, agent), self._session
        return fleet.lower(lowered, agent, session.target.endpoint) if session.is_fleet else lowered
