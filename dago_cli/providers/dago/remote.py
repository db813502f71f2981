"""The workspace of a dago server, over HTTP."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from dago_cli.core.target import Target
from dago_cli.providers.dago.session import Session
from dago_cli.workspace.base import Workspace

if TYPE_CHECKING:
    import httpx

    from dago_cli.providers.dago.agents import DagoAgents
    from dago_cli.workspace.agents import History
    from dago_cli.workspace.candidates import Candidates
    from dago_cli.workspace.operations import Memory, Pausing, Schedules, Threads, Usage
    from dago_cli.workspace.registry import Registry
    from dago_cli.workspace.rollouts import Rollouts
    from dago_cli.workspace.runs import Runs
    from dago_cli.workspace.thread_files import ThreadFiles


class RemoteWorkspace(Workspace):
    def __init__(self, target: Target, *, transport: httpx.BaseTransport | None = None) -> None:
        self.target = target
        self.session = Session(target, transport=transport)

    @property
    def api(self) -> str:
        return "dago"

    @cached_property
    def agents(self) -> DagoAgents:
        from dago_cli.providers.dago.remote_agents import RemoteAgents, RemoteAgentService

        return RemoteAgents(RemoteAgentService(self.session))

    @property
    def history(self) -> History:
        return self.agents

    @cached_property
    def candidates(self) -> Candidates:
        from dago_cli.providers.dago.candidates import DagoCandidates, RemoteCandidateService

        return DagoCandidates(self.agents, RemoteCandidateService(self.session))

    @cached_property
    def runs(self) -> Runs:
        from dago_cli.providers.dago.remote_runs import RemoteRuns

        return RemoteRuns(self.session)

    @cached_property
    def threads(self) -> Threads:
        from dago_cli.providers.dago.remote_runs import RemoteThreads

        return RemoteThreads(self.session)

    @cached_property
    def registry(self) -> Registry:
        from dago_cli.providers.dago.remote_registry import RemoteRegistry

        return RemoteRegistry(self.session)

    @cached_property
    def thread_files(self) -> ThreadFiles:
        from dago_cli.providers.dago.remote_runs import RemoteThreadFiles

        return RemoteThreadFiles(self.session)

    @cached_property
    def pausing(self) -> Pausing:
        from dago_cli.providers.dago.remote_operations import RemotePausing

        return RemotePausing(self.session)

    @cached_property
    def usage(self) -> Usage:
        from dago_cli.providers.dago.remote_operations import RemoteUsage

        return RemoteUsage(self.session)

    @cached_property
    def memory(self) -> Memory:
        from dago_cli.providers.dago.remote_operations import RemoteMemory

        return RemoteMemory(self.session)

    @cached_property
    def schedules(self) -> Schedules:
        from dago_cli.providers.dago.remote_operations import RemoteSchedules

        return RemoteSchedules(self.session)

    @cached_property
    def rollouts(self) -> Rollouts:
        from dago_cli.providers.dago.remote_rollouts import RemoteRollouts

        return RemoteRollouts(self.session)

    def close(self) -> None:
        self.session.close()
