"""The workspace-wide reads of one command, each made once however many projects ask."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from dago_cli.core.agent import AgentSummary
from dago_cli.deploy.plan import Rules
from dago_cli.project.discover import folders_by_id
from dago_cli.project.model import ProjectRef
from dago_cli.system.tasks import Task
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.listing import is_complete

if TYPE_CHECKING:
    from dago_cli.core.mcp import McpServer

T = TypeVar("T")


class Survey:
    """With `many`, one whole list answers every question about a name."""

    def __init__(self, workspace: Workspace, *, many: bool = False) -> None:
        self.workspace = workspace
        self._many = many
        self._lock = threading.Lock()
        self._lists: dict[object, Task[Any]] = {}
        self._lasting: dict[object, Task[Any]] = {}

    @property
    def rules(self) -> Rules:
        agents = self.workspace.agents
        return Rules(agents.fixed_settings, agents.required_settings)

    def everyone(self, *, archived: bool = False) -> Sequence[AgentSummary]:
        return self._list(None, archived)

    def named(self, name: str, *, archived: bool = False) -> Sequence[AgentSummary]:
        """At least the agents of this name."""
        if self._many and is_complete(everyone := self._list(None, archived)):
            return everyone
        return self._list(name, archived)

    def servers(self) -> Sequence[McpServer]:
        return self._once(self._lasting, "servers", lambda: self.workspace.registry.list()).result()

    def copies_of(self, ref: ProjectRef) -> list[Path]:
        """The other folders of the project's repository that have its id."""
        repository = ref.repository
        if repository is None or ref.deployment_id is None:
            return []
        folders = self._once(self._lasting, repository, lambda: folders_by_id(repository)).result()
        return [folder for folder in folders.get(ref.deployment_id, ()) if folder != ref.root]

    def look_again(self) -> None:
        with self._lock:
            self._lists.clear()

    def list_ahead(self) -> None:
        """The list's pages come one after another, so it should go out before other reads."""
        self._listing(None, False)

    def _list(self, name: str | None, archived: bool) -> Sequence[AgentSummary]:
        return self._listing(name, archived).result()

    def _listing(self, name: str | None, archived: bool) -> Task[Sequence[AgentSummary]]:
        read = partial(self.workspace.agents.list, name=name, archived=archived)
        return self._once(self._lists, (name, archived), read)

    def _once(self, made: dict[object, Task[Any]], key: object, read: Callable[[], T]) -> Task[T]:
        with self._lock:
            if key not in made:
                made[key] = Task(read)
            return made[key]
