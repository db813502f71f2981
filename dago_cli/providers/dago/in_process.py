"""The workspace that `-w local` opens."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.change import Lowered
from dago_cli.core.target import LOCAL, Target
from dago_cli.manifest.agents import ManifestAgents
from dago_cli.service.agents import LocalTrees
from dago_cli.service.service import Host
from dago_cli.workspace.agents import Agents, History
from dago_cli.workspace.base import Workspace

if TYPE_CHECKING:
    from dago_cli.service.runs import LocalRuns
    from dago_cli.workspace.operations import Memory, Pausing, Schedules, Threads, Usage


class _LocalAgents(ManifestAgents):
    def lower(self, spec: AgentSpec, agent: Observed | None) -> Lowered:
        from dago_cli.runtime.refused_settings import refused_settings

        lowered = super().lower(spec, agent)
        refused = refused_settings(spec, agent)
        return lowered._replace(blockers=(*lowered.blockers, *refused))


class LocalWorkspace(Host, Workspace):
    target = Target(LOCAL, name=LOCAL)
    in_process = True

    @property
    def api(self) -> str:
        return LOCAL

    @cached_property
    def trees(self) -> LocalTrees:
        return LocalTrees(self)

    @cached_property
    def agents(self) -> Agents:
        return _LocalAgents(self.trees)

    @cached_property
    def history(self) -> History:
        from dago_cli.manifest.history import HubHistory

        return HubHistory(self.trees)

    @cached_property
    def runs(self) -> LocalRuns:
        from dago_cli.service.runs import LocalRuns

        return LocalRuns(self)

    @property
    def threads(self) -> Threads:
        from dago_cli.service.threads import LocalThreads

        return LocalThreads(self.database)

    @property
    def pausing(self) -> Pausing:
        from dago_cli.service.pausing import LocalPausing

        return LocalPausing(self.database)

    @property
    def usage(self) -> Usage:
        from dago_cli.service.usage import LocalUsage

        return LocalUsage(self.database)

    @property
    def memory(self) -> Memory:
        from dago_cli.service.memory import LocalMemory

        return LocalMemory(self.database)

    @property
    def schedules(self) -> Schedules:
        from dago_cli.service.schedules import LocalSchedules

        return LocalSchedules(self)

    def missing_here(self, agent_id: str, folder: Path) -> tuple[str, ...]:
        from dago_cli.service.health import missing_here

        return missing_here(self.trees.live_spec(agent_id), folder)

    def close(self) -> None:
        self.database.close()
