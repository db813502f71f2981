"""Opening the workspace that a target names."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dago_cli.core.target import Target
from dago_cli.workspace.base import Workspace

if TYPE_CHECKING:
    import httpx


def connect(target: Target, *, transport: httpx.BaseTransport | None = None) -> Workspace:
    """Makes no request. `transport` replaces httpx's own for a remote workspace."""
    if target.is_local:
        from dago_cli.providers.local.workspace import LocalWorkspace

        return LocalWorkspace()
    from dago_cli.providers.langsmith.workspace import RemoteWorkspace

    return RemoteWorkspace(target, transport=transport)
