"""An open workspace."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Self

from dago_cli.core.target import Target

if TYPE_CHECKING:
    from dago_cli.workspace.agents import Agents
    from dago_cli.workspace.registry import Registry
    from dago_cli.workspace.runs import Runs


class Workspace(ABC):
    """Close it, or use it in a `with` block. Each part is imported on first use."""

    target: Target

    @property
    @abstractmethod
    def api(self) -> str:
        """`local`, `fleet` or `deepagents`."""

    @property
    @abstractmethod
    def agents(self) -> Agents: ...

    @property
    @abstractmethod
    def registry(self) -> Registry: ...

    @property
    @abstractmethod
    def runs(self) -> Runs: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
