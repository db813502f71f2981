"""An open LangSmith workspace."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from dago_cli.core.agent import Listing
from dago_cli.core.errors import DagoError
from dago_cli.core.target import Target
from dago_cli.manifest.markers import summarise
from dago_cli.providers.langsmith.agents import RemoteAgents
from dago_cli.providers.langsmith.pages import list_all
from dago_cli.providers.langsmith.session import Session
from dago_cli.workspace.base import Workspace

if TYPE_CHECKING:
    import httpx

    from dago_cli.manifest.trees import Trees
    from dago_cli.workspace.agents import Agents, History
    from dago_cli.workspace.operations import Memory, Schedules, Threads
    from dago_cli.workspace.registry import Registry
    from dago_cli.workspace.runs import Runs


class RemoteWorkspace(Workspace):
    def __init__(self, target: Target, *, transport: httpx.BaseTransport | None = None) -> None:
        self.target = target
        self.session = Session(target, transport=transport)

    @property
    def api(self) -> str:
        return self.session.api

    @cached_property
    def trees(self) -> Trees:
        from dago_cli.providers.langsmith.trees import RemoteTrees

        # Now, before threads compete with its imports. A request will report any failure.
        with suppress(DagoError):
            self.session.http.open()
        return RemoteTrees(self.session)

    @cached_property
    def agents(self) -> Agents:
        return RemoteAgents(self.trees, self.session)

    @cached_property
    def history(self) -> History:
        from dago_cli.manifest.history import CommitHistory

        return CommitHistory(self.trees)

    @cached_property
    def registry(self) -> Registry:
        from dago_cli.providers.langsmith.registry import RemoteRegistry

        return RemoteRegistry(self.session)

    @cached_property
    def runs(self) -> Runs:
        from dago_cli.providers.langsmith.runs import RemoteRuns

        return RemoteRuns(self.session)

    def private_agents(self, name: str | None = None) -> Listing:
        if not self.session.is_fleet:
            return Listing()
        listed = list_all(self.session.http, self.session.route, name=name)
        if listed is None:
            return Listing(complete=False)
        private = (a for a in listed if a.settings.get("permissions.visibility") == "user")
        return Listing(
            (summarise(a) for a in private if not a.raw.get("is_owner")), listed.complete
        )

    def confirm_api(self) -> bool:
        return self.session.confirm_api()

    @property
    def threads(self) -> Threads:
        from dago_cli.providers.langsmith.threads import FleetThreads

        return FleetThreads(self.session, self.agents)

    @property
    def memory(self) -> Memory:
        from dago_cli.providers.langsmith.memory import TreeMemory

        return TreeMemory(self.trees)

    @property
    def schedules(self) -> Schedules:
        from dago_cli.providers.langsmith.schedules import FleetSchedules

        return FleetSchedules(self.session) if self.session.is_fleet else super().schedules

    def close(self) -> None:
        self.session.close()
