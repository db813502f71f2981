"""dago's own workspace in this process, as the `Provider` protocol sees it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import Problem
from dago_cli.core.identity import Mark
from dago_cli.core.target import Target
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.probes import Probes, Scratch

if TYPE_CHECKING:
    import httpx


def connect(target: Target, transport: httpx.BaseTransport | None) -> Workspace:
    return LocalWorkspace()


def problems(spec: AgentSpec) -> Sequence[Problem]:
    """It holds whatever a valid project can."""
    return ()


def create_request(spec: AgentSpec, mark: Mark) -> dict[str, Any]:
    """Behind `dago serve` it takes LangSmith's requests."""
    from dago_cli.providers.langsmith import provider

    return provider.create_request(spec, mark)


def reach(target: Target) -> str | None:
    return None


def probes(workspace: Workspace, scratch: Scratch) -> Probes:
    return Probes()
