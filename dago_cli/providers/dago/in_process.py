"""The workspace that `-w local` opens."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dago_cli.core.target import LOCAL, Target
from dago_cli.providers.dago.agents import DagoAgents
from dago_cli.service.agents import AgentService
from dago_cli.service.service import Service
from dago_cli.workspace.agents import History
from dago_cli.workspace.base import Workspace

if TYPE_CHECKING:
    from dago_cli.service.runs import LocalRuns
    from dago_cli.workspace.candidates import Candidates
    from dago_cli.workspace.operations import Memory, Pausing, Schedules, Threads, Usage
    from dago_cli.workspace.rollouts import Rollouts
    from dago_cli.workspace.thread_files import ThreadFiles


class LocalWorkspace(Service, Workspace):
    target = Target(LOCAL, name=LOCAL)
    in_process = True
    used_by = "local"

    @property
    def api(self) -> str:
        return LOCAL

    @cached_property
    def agents(self) -> DagoAgents:
        return DagoAgents(AgentService(self))

    @property
    def history(self) -> History:
        return self.agents

    @cached_property
    def candidates(self) -> Candidates:
        from dago_cli.providers.dago.candidates import DagoCandidates
        from dago_cli.service.rollouts import RolloutService

        return DagoCandidates(self.agents, RolloutService(self))

    @cached_property
    def runs(self) -> LocalRuns:
        from dago_cli.service.runs import LocalRuns

        return LocalRuns(self)

    @property
    def threads(self) -> Threads:
        from dago_cli.service.threads import ThreadService

        return ThreadService(self.database)

    @property
    def thread_files(self) -> ThreadFiles:
        from dago_cli.service.thread_files import ThreadFileService

        return ThreadFileService(self.database)

    @property
    def pausing(self) -> Pausing:
        from dago_cli.service.pausing import PauseService

        return PauseService(self.database)

    @property
    def usage(self) -> Usage:
        from dago_cli.service.usage import UsageService

        return UsageService(self.database)

    @property
    def memory(self) -> Memory:
        from dago_cli.service.memory import MemoryService

        return MemoryService(self.database)

    @property
    def schedules(self) -> Schedules:
        from dago_cli.service.schedules import ScheduleService

        return ScheduleService(self)

    @property
    def rollouts(self) -> Rollouts:
        from dago_cli.service.monitoring.steering import RolloutSteering

        return RolloutSteering(self)

    def missing_here(self, agent_id: str, folder: Path) -> tuple[str, ...]:
        from dago_cli.service.health import missing_here

        return missing_here(AgentService(self).roles(agent_id), folder)

    def close(self) -> None:
        while self.judging:
            self.judging.pop().result()
        self.database.close()
