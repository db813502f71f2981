"""One kind of service, as far as it can be asked without opening a workspace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import Problem
from dago_cli.core.identity import Mark
from dago_cli.core.target import Target
from dago_cli.workspace.base import Workspace

if TYPE_CHECKING:
    import httpx

    from dago_cli.workspace.probes import Probes, Scratch


class Provider(Protocol):
    """The module `provider` of each package in providers/table.py has these functions."""

    def connect(self, target: Target, transport: httpx.BaseTransport | None) -> Workspace:
        """Open a workspace, without any request. `transport` replaces httpx's own."""

    def problems(self, spec: AgentSpec) -> Sequence[Problem]:
        """All that the service would refuse in this spec, as far as that is known offline."""

    def create_request(self, spec: AgentSpec, mark: Mark, target: Target) -> dict[str, Any]:
        """What a new agent would be sent, for `deploy --dry-run`. The target has no key."""

    def reach(self, target: Target) -> str | None:
        """For `doctor`: drop what is remembered of the service, and give a URL that should answer.

        None if no network is involved.
        """

    def probes(self, workspace: Workspace, scratch: Scratch) -> Probes:
        """For `doctor --probe`: what dago assumes of the service. It writes nothing itself."""
